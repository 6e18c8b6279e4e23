cordon_layer(runtimes USES cordon_base)
