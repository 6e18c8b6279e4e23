/* A client's connection as a stream of bytes, through TLS if there is any. This is for a request
 * after which the connection no longer speaks HTTP.
 *
 * libmicrohttpd's own upgrade is not used. It would end the request first, and under TLS it needs
 * the connection's thread for itself, so each WebSocket would take a second thread. */
#pragma once

#include "api/http/server/request.h"

/* Call it from a route's `handle`. No answer is sent for the request any more, and the connection
 * closes when the handler returns. Returns the socket, which is only for poll(). */
int transport_take_over(struct request *request, unsigned logged_status);

/* These never block. They return a number of bytes, or -EAGAIN, or -EPIPE at the end. After
 * -EAGAIN, the next send must be of the same bytes. */
ssize_t transport_receive(struct request *request, char *data, size_t size);
ssize_t transport_send(struct request *request, struct bytes data);
