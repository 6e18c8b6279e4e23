/* The HTTP server is libmicrohttpd, with a thread for each connection. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* Call it after keys_start(). Until PHASE_SERVING, only public routes are answered. */
int server_start(struct error *err);
/* The URL has the port that was really bound. */
const char *server_url(void);
/* Returns where the other replicas reach this one, or NULL without a database. */
const char *server_advertised_url(void);
int server_port(void);
/* Takes no more connections, and gives the requests being answered until `deadline`. */
void server_drain(int64_t deadline);
/* Cuts the remaining requests after a moment, and waits for their handlers. It is safe to call even
 * if the server never started. */
void server_stop(void);
