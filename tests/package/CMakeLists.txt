# A sanitizer's runtime breaks every promise that these tests check.
if(NOT CMAKE_C_FLAGS MATCHES -fsanitize)
  kerntap_tests()
endif()
