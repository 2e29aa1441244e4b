kerntap_layer(code kerntap_recording)
pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)
target_link_libraries(kerntap_code PUBLIC PkgConfig::ELFUTILS ${CMAKE_DL_LIBS})
