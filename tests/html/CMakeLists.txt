add_executable(html_synthesize synthesize.c)
target_link_libraries(html_synthesize PRIVATE kerntap_journal PkgConfig::GLIB m)
