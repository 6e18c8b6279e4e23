/* The gateway as an HTTP/1.1 client, on behalf of one connection. libcurl does the work. It follows
 * no redirect, verifies hosts against the service's trust store, and undoes any compression. */
#pragma once

#include "network/gateway/connection.h"
#include "network/gateway/http_server.h"

struct http_response {
    int status;
    char *reason;
    struct strings headers; /* These have no Content-Encoding if the body is being decoded. */
};

struct http_fetch {
    const char *origin; /* Such as https://api.example.com:443 */
    const char *method, *target;
    const struct strings *headers; /* Those for framing are left out. */
    int64_t body_size;             /* It may be NO_BODY or UNKNOWN_SIZE. */

    void (*adjust)(void *context, CURL *easy); /* It has the last word on options, or is NULL. */
    /* A negative result, from any of these, ends the fetch and is returned from it. */
    ssize_t (*read_body)(void *context, char *data, size_t size);
    int (*on_head)(void *context, const struct http_response *response);
    int (*on_body)(void *context, struct bytes piece);
    int (*on_pause)(void *context); /* Nothing has come for IDLE_MS. This may be NULL. */
    void *context;
};

struct http_client;

/* It keeps connections for reuse, and gets new ones from `source`, which must outlive it. */
struct http_client *http_client_new(struct connection *connection,
                                    const struct socket_source *source);
void http_client_free(struct http_client **client);
#define auto_http_client __attribute__((cleanup(http_client_free)))

/* Besides a callback's result, it returns -ECANCELED if the connection has to end or its client has
 * left, -ENOTCONN if `source` failed, -EKEYREJECTED for a certificate that does not verify, and
 * -EIO for the rest. The message for the last two is a clause, and never quotes the host's bytes.
 */
int http_fetch(struct http_client *client, const struct http_fetch *fetch, struct error *err);
