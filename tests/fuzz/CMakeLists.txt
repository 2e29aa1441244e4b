# Every build compiles the targets and runs their seeds. The `fuzz` preset also links them to libFuzzer.
file(GLOB target_sources CONFIGURE_DEPENDS target_*.c)
add_library(fuzz_library STATIC ${target_sources} fuzz.c sample_code.c sample_recording.c journal_mutator.c)
target_link_libraries(fuzz_library PUBLIC kerntap_export test_dump_builder test_trace_script)

add_executable(fuzz_seeds seeds.c)
target_link_libraries(fuzz_seeds PRIVATE fuzz_library)
add_library(fuzz_entry OBJECT entry.c)
target_link_libraries(fuzz_entry PUBLIC fuzz_library)
if(KERNTAP_FUZZ)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_entry)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
endif()

kerntap_tests(fuzz_library)
