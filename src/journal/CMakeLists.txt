kerntap_layer(journal kerntap_base Threads::Threads)
