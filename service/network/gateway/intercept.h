#pragma once

#include "network/gateway/connection.h"

/* Serves a TLS connection to the host of one or more secrets. `unread` holds the ClientHello. */
void intercept(struct connection *connection);
