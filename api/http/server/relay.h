/* Passes a request to another HTTP/1 server, and its answer back, a piece at a time. It knows
 * nothing of who that server is, and by default does not trust it. A route calls one function in
 * each step:
 *
 *     begin     relay_open()
 *     receive   relay_send()
 *     handle    relay_await_answer(), then relay_respond()
 *
 * Both messages are written afresh from their parsed parts, so neither side can read one otherwise
 * than the relay did. A fault of the server is ERROR_CONFLICT, which stands for a 502. */
#pragma once

#include "api/http/server/request.h"

struct answer_reader;

/* How to reach a server that is trusted, over a connection that outlasts the request. Such a server
 * may take as long as it likes to read. The functions are given the options' `context`. */
struct relay_transport {
    /* As send(), but it returns a negative errno. */
    ssize_t (*send)(void *context, struct bytes data);
    /* As answer_reader_advance(). It also returns for "100 Continue", which sets no status. */
    int (*receive)(void *context, struct answer_reader *answer, struct buffer *body,
                   struct error *err);
};

struct relay_options {
    int server;         /* A connected, non-blocking socket, which the caller closes afterwards. */
    const char *target; /* The path and the query. */
    const struct strings *headers; /* As in http_headers.h. Those of one hop are left out. */
    int64_t body_size;             /* It may be SIZE_UNKNOWN. */
    /* This is called as bytes move, and every HANGUP_CHECK_MS. A failure ends the relay. */
    int (*check)(void *context, bool has_traffic, struct error *err);
    void *context;
    /* If it is NULL, a confined process reads the answer, and the connection is not used again. */
    const struct relay_transport *transport;
};

/* Refuses a request that cannot be passed on, and otherwise appends its headers to `out`. */
int relay_read_headers(const struct request *request, struct strings *out, struct error *err);

/* Nothing is sent before the body's first piece or its end. Free it before the request. */
int relay_open(struct request *request, const struct relay_options *options, struct error *err);
void relay_close(struct request *request);

/* With a `transport`, sends the head at once, and waits until the server asks for the body or
 * answers without it. */
int relay_ask_to_continue(struct request *request, struct error *err);
int relay_send(struct request *request, struct bytes piece, struct error *err);
/* Gives the answer's headers, which the caller may change before relay_respond(). */
int relay_await_answer(struct request *request, struct strings **ret_headers, struct error *err);
/* `source` is relay_next_piece(), or calls it. For a WebSocket, this returns only when that has
 * closed. */
int relay_respond(struct request *request, piece_source *source, struct error *err);
piece_source relay_next_piece;
