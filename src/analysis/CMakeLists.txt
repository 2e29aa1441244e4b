kerntap_layer(analysis kerntap_recording m)
