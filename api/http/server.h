/* The HTTP server: libmicrohttpd with a thread per connection. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* After keys_start(). Until PHASE_SERVING, only public routes are answered. */
int server_start(struct error *err);
/* With the port that was really bound. */
const char *server_url(void);
/* Takes no more connections, and gives the requests being answered until `deadline`. */
void server_drain(int64_t deadline);
/* Cuts what is left after a moment, and waits for every handler. Fine if it never started. */
void server_stop(void);
