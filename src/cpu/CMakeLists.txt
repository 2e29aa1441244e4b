pkg_check_modules(ELFUTILS REQUIRED IMPORTED_TARGET libdw libelf)
kerntap_layer(cpu kerntap_journal PkgConfig::GLIB PkgConfig::ELFUTILS)
