kerntap_tests()
