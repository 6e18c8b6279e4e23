cordon_layer(analysis USES cordon_runtimes cordon_keys cordon_store PkgConfig::libcurl PkgConfig::zlib)
