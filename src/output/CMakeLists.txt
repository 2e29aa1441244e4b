pkg_check_modules(JSON_C REQUIRED IMPORTED_TARGET json-c)
kerntap_layer(output kerntap_analysis PkgConfig::JSON_C)
