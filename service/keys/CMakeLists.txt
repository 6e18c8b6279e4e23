cordon_layer(keys USES cordon_store)
