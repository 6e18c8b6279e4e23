/* The gateway as an HTTP/1 server on one connection. libmicrohttpd parses the requests.
 *
 *     auto_http_server struct http_server *server = http_server_new(connection);
 *     for (const struct http_request *request; (request = http_next_request(server));) {
 *         …http_read_body(server, …)…
 *         http_respond(server, 200, "OK", &headers, size);
 *         http_write_body(server, piece);
 *         http_end_body(server);
 *     }
 *     http_finish(server);
 *
 * After a failure, or an answer that was left unfinished, there is no next request. */
#pragma once

#include "network/gateway/connection.h"
#include "network/gateway/http_headers.h"

/* It is well formed, and names no host but its connection's. */
struct http_request {
    char *method, *target, *version; /* The target is as it was sent, with its query. */
    struct strings headers;
    int64_t body_size; /* It may be NO_BODY, or UNKNOWN_SIZE for a chunked one. */
    bool is_last;      /* The client does not keep the connection. */
    bool wants_websocket;
};

struct http_server;

struct http_server *http_server_new(struct connection *connection);
void http_server_free(struct http_server **server);
#define auto_http_server __attribute__((cleanup(http_server_free)))

/* Returns a request that lasts until the next call, or NULL. One that is malformed, or for another
 * host, is refused here. */
const struct http_request *http_next_request(struct http_server *server);
/* Returns the number of bytes, 0 at the body's end, or a negative errno. */
ssize_t http_read_body(struct http_server *server, char *data, size_t size);

/* `headers` need none for framing. For an answer that can have no body, such as one to HEAD,
 * `body_size` is only what Content-Length says. It may be UNKNOWN_SIZE. */
int http_respond(struct http_server *server, int status, const char *reason,
                 const struct strings *headers, int64_t body_size);
int http_write_body(struct http_server *server, struct bytes piece);
int http_end_body(struct http_server *server);

/* Reports a refusal, and makes it the connection's last answer, which http_finish() gives. */
void http_refuse(struct http_server *server, enum refusal_reason reason, const char *detail);
/* Ends the connection, whether the answers were the gateway's own or are being relayed. */
void http_finish(struct http_server *server);
