if(TARGET kerntap-cuda)
  kerntap_tests(cuda_support)
  add_dependencies(bench_floor floor dimmer)
endif()
