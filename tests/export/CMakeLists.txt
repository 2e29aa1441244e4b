kerntap_tests(test_traced)
