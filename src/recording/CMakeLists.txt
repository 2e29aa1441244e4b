pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
kerntap_layer(recording kerntap_journal PkgConfig::GLIB PkgConfig::ZSTD)
