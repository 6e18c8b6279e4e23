/* Moves a connection's bytes, and charges them to its sandbox. The functions block, and return a
 * negative errno on failure, which is -ECANCELED once the connection has to end. */
#pragma once

#include "network/gateway/connection.h"

/* Returns the number of bytes, or 0 at the end. Both go through TLS if there is any. */
ssize_t client_read(struct connection *connection, char *data, size_t size);
int client_write(struct connection *connection, struct bytes data);
/* Adds to `unread` what the client sends next, and returns how much that is. */
ssize_t client_read_ahead(struct connection *connection);
bool client_has_left(const struct connection *connection);
/* Becomes the client's TLS server, with a session that has no transport yet. Takes ownership. */
int client_accept_tls(struct connection *connection, SSL *session);
/* Ends the connection cleanly, after the gateway has given its own last answer. */
void client_finish(struct connection *connection);

int upstream_write(struct connection *connection, struct bytes data);
/* Relays replies until the client has sent its last byte, and reads none of those bytes. */
int client_await_end(struct connection *connection);
/* Ends what is sent to the upstream, and relays its replies until they end or the deadline passes.
 */
int upstream_finish(struct connection *connection, int64_t deadline);
/* Stops relaying, and hands over the socket. Replies that are under way are lost. */
int upstream_take(struct connection *connection);
