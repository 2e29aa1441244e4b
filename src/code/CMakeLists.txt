kerntap_layer(code kerntap_recording)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)
target_link_libraries(kerntap_code PUBLIC PkgConfig::ELFUTILS ${CMAKE_DL_LIBS})

# comgr is loaded at run time. A copy that scripts/install-dependencies fetched is the last place to look.
set_source_files_properties(comgr.c PROPERTIES COMPILE_DEFINITIONS FETCHED_ROCM="${PROJECT_SOURCE_DIR}/.deps/rocm")
