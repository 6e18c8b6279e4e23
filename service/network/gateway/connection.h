/* One connection that a program has made. It has a thread of its own, so whatever serves it may
 * block, but only in the functions of transport.h or with an eye on `cancel`.
 *
 * The *client* is the program, and the *upstream* is the host that it named. */
#pragma once

#include <openssl/ssl.h>

#include "network/dial.h"
#include "network/gateway/attachment.h"

struct connection {
    struct attachment *attachment;
    struct connection *next;
    _Atomic size_t *owners_count;
    char host[HOST_NAME_SIZE];
    int port;
    struct ledger_destination *destination;

    /* These are the secrets of its host, as they were when it began, and their places in the
     * ledger. */
    struct secret_list *secrets;
    uint8_t secret_places[MAX_SECRETS_IN_USE];

    int client;
    int cancel;                 /* This becomes readable, and stays so, once it has to end. */
    _Atomic bool is_cancelled;  /* The client then gets a reset in place of a clean end. */
    _Atomic bool is_delivering; /* Bytes that the client has sent may be on their way. */
    _Atomic bool skips_settling;
    struct buffer unread; /* This came from the client, and is what the next read returns. */
    SSL *tls;             /* It is set if the gateway is the client's TLS server. */

    /* While `upstream` is open, what it sends is relayed to the client during every wait. Once the
     * gateway answers the client itself, it is -1, and bytes are counted on the client's side. */
    int upstream;
    struct {
        int pipe[2]; /* It is open only while there is something to move. */
        size_t piped;
        bool has_begun, has_ended;
        bool keeps_client_open; /* The upstream's end is not passed on. */
    } replies;
};

extern struct dialer gateway_own_dialer;

#define NO_ROOM "the service has no room for another connection"

/* Sets how many connections all sandboxes together may have. */
void connections_set_capacity(size_t capacity);

/* Takes ownership of an accepted socket, whose local address is `address`. Returns NULL, having
 * reported why, if it is refused. */
struct connection *connection_admit(struct attachment *attachment, int client,
                                    struct in_addr address, int port);
void connection_free(struct connection *connection);

/* These act on all of a sandbox's connections. */
void connections_cancel(struct attachment *attachment);
/* Cancels those that fail connection_check(). */
void connections_recheck(struct attachment *attachment);
/* Takes ownership of `socket`, and closes it once nothing waits to be delivered. */
void connections_settle(struct attachment *attachment, int socket);
void connections_answer_if_settled(struct attachment *attachment);

/* From now on, connections_settle() does not wait for this one. */
void connection_skip_settling(struct connection *connection);

/* Cancels it, and returns -ECANCELED, if its key was revoked or one of its secrets has changed. */
int connection_check(struct connection *connection);
void connection_cancel(struct connection *connection);
void connection_refuse(const struct connection *connection, enum refusal_reason reason,
                       const char *detail);

/* Returns a new socket to its host, and counts it. A failure has been reported. */
int connection_dial(struct connection *connection);
