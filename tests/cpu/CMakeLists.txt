# The programs generate x86-64 code.
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  return()
endif()

add_executable(cpu_program program.c)
target_link_libraries(cpu_program PRIVATE kerntap-jit-static Threads::Threads)
target_compile_options(cpu_program PRIVATE -g -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -fno-sanitize=all)
add_executable(cpu_forbid forbid.c)

find_library(DNNL_LIBRARY dnnl)
find_path(DNNL_INCLUDE dnnl.h)
if(DNNL_LIBRARY AND DNNL_INCLUDE)
  add_executable(cpu_onednn onednn.c)
  target_include_directories(cpu_onednn SYSTEM PRIVATE ${DNNL_INCLUDE})
  target_link_libraries(cpu_onednn PRIVATE ${DNNL_LIBRARY})
endif()

add_library(test_sampled STATIC sampled.c)
target_link_libraries(test_sampled PUBLIC test_support)
kerntap_tests(test_sampled)
