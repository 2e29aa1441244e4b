add_library(test_announcer STATIC announcer.c)
target_link_libraries(test_announcer PUBLIC test_support kerntap-jit Threads::Threads)
target_compile_definitions(test_announcer PUBLIC
  LIBRARY_FOLDER="${CMAKE_INSTALL_LIBDIR}" C_COMPILER="${CMAKE_C_COMPILER}" C_FLAGS="${CMAKE_C_FLAGS}")
add_library(test_dump_builder STATIC dump_builder.c)
target_link_libraries(test_dump_builder PUBLIC kerntap_code)
target_include_directories(test_dump_builder PUBLIC ..)
kerntap_tests(test_announcer test_dump_builder)
