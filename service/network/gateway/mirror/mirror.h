/* The package mirror, which sandboxes reach as PYTHON_MIRROR and NPM_MIRROR, over plain HTTP. */
#pragma once

#include "network/gateway/connection.h"

/* The gateway sees the cache here. */
#define CACHE_DIRECTORY "/cache"

/* Call the first before the gateway is confined, and the second after. */
int mirror_prepare(const struct gateway_settings *given, struct error *err);
void mirror_start(void);

void mirror_serve(struct connection *connection);
