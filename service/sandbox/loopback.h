/* Connects to a server on a sandbox's loopback. A socket belongs for good to the network namespace
 * that it was made in, so init makes it and hands it out, and it can reach nothing else. */
#pragma once

#include "sandbox/sandbox.h"

/* Asks init for sockets without waiting, and returns the descriptor on which they will come. */
int loopback_ask(struct sandbox *sandbox, struct error *err);
/* Tries 127.0.0.1 and then ::1, and returns a non-blocking socket. It is ERROR_CONFLICT if no
 * server takes the connection. */
int loopback_connect(int reply, int port, struct error *err);
