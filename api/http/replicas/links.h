/* A link is a connection to another replica, which carries one request after another.
 *
 * libcurl only makes the connection, with TLS for an https URL. Its HTTP client would send a
 * request again when a kept connection broke, and could not carry a WebSocket. */
#pragma once

#include "api/http/replicas/marks.h"
#include "nodes/nodes.h"

struct answer_reader;
struct link;

/* This is asked while a link is being made. A failure ends the attempt. */
struct patience {
    int (*check)(void *context, bool has_traffic, struct error *err);
    void *context;
};

/* Gives a kept link or a new one, whose other end has proved that it holds the peer's lease. Its
 * failures say why, for the log. */
int link_open(const struct peer *peer, struct patience patience, struct link **ret,
              struct error *err);
/* Keeps it for another request if `is_clean`, which says that both messages were whole. */
void link_close(struct link *link, bool is_clean);
/* Closes the kept ones. */
void links_stop(void);

/* This is only for poll(). */
int link_socket(const struct link *link);
/* Fails once the peer's host has acknowledged nothing for as long as a lease lasts. The peer may
 * still reach the database, and then its lease never ends. */
int link_check_network(const struct link *link, struct error *err);

/* Begins a request, and returns its mark, which is borrowed. The link adds the lease and ticket. */
const char *link_begin(struct link *link, struct mark mark, const char *method, const char *target);
/* As send(), but it returns a negative errno. After -EAGAIN, the next must be of the same bytes. */
ssize_t link_send(struct link *link, struct bytes data);
/* As answer_reader_advance(). It checks the receipt, and takes that out of the headers. */
int link_receive(struct link *link, struct answer_reader *answer, struct buffer *body,
                 struct error *err);
/* That of the current answer, once its head has come. */
struct receipt link_receipt(const struct link *link);
