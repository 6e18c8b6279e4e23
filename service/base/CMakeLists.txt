cordon_layer(base USES PkgConfig::jansson PkgConfig::nettle Threads::Threads)
