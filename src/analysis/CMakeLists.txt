kerntap_layer(analysis kerntap_code m)
