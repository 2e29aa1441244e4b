# Another project, which test_package.c builds against an installed libkerntap-jit.
cmake_minimum_required(VERSION 3.22)
project(consumer C)
find_package(kerntap-jit 0.1 REQUIRED)
add_executable(with_shared main.c)
target_link_libraries(with_shared PRIVATE kerntap::jit)
add_executable(with_static main.c)
target_link_libraries(with_static PRIVATE kerntap::jit-static)
