cordon_layer(schema USES cordon_runtimes cordon_keys)
