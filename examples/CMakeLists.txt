add_executable(jit-example jit/assembler.c jit/kernels.c jit/main.c)
target_link_libraries(jit-example PRIVATE kerntap-jit-static)
