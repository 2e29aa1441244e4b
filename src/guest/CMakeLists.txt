kerntap_layer(guest kerntap_journal ${CMAKE_DL_LIBS})
