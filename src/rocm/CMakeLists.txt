find_path(HSA_INCLUDE hsa/hsa_ven_amd_aqlprofile.h PATH_SUFFIXES include
          HINTS ENV ROCM_PATH /opt/rocm ${PROJECT_SOURCE_DIR}/.deps/rocm ${PROJECT_SOURCE_DIR}/.deps/hsa)
if(NOT HSA_INCLUDE)
  message(STATUS "No HSA headers, so no AMD back end: set ROCM_PATH, or run scripts/install-dependencies")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
kerntap_collector(rocm ${sources})
target_include_directories(kerntap-rocm SYSTEM PRIVATE ${HSA_INCLUDE})

add_executable(kerntap-rocm-selftest selftest/main.c)
target_link_libraries(kerntap-rocm-selftest PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(kerntap-rocm-selftest PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS kerntap-rocm-selftest DESTINATION lib/kerntap)
