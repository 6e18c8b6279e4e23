/* A sandbox as the gateway knows it. The main thread and the sandbox's connections share it. */
#pragma once

#include <pthread.h>

#include "network/protocol.h"

struct attachment {
    _Atomic int references;
    int link;
    struct ledger *ledger;
    struct strings allow;
    bool packages;
    _Atomic int pages_in_progress; /* The mirror is reading this many pages for it. */

    /* This guards the rest, and additions to the ledger's destinations. */
    pthread_mutex_t lock;
    struct secret_list *secrets;
    struct connection *connections;
    size_t connection_count;
    _Atomic int settling; /* The socket of an ORDER_SETTLE that is yet to be answered, or -1. */

    /* Only the main thread uses these. */
    struct watched *watched;
    char last_refused_name[HOST_NAME_SIZE];
};

/* Takes ownership of `link` and `ledger`. `policy` is what the service encoded. */
struct attachment *attachment_new(int link, struct ledger *ledger, struct bytes policy);
void attachment_release(struct attachment *attachment);

/* `port` may be ANY_PORT. */
bool attachment_allows(const struct attachment *attachment, const char *host, int port);

/* Tells the service. A sandbox that causes refusals faster than they are read loses some. */
void attachment_refuse(const struct attachment *attachment, enum refusal_reason reason,
                       const char *host, int port, const char *detail);

/* Turns a DNS query into its answer, in place. `packet` has room for DNS_PACKET_SIZE bytes. Returns
 * the answer's size, or 0 if there is none to give. */
size_t attachment_answer_query(struct attachment *attachment, unsigned char *packet, size_t size);

/* Finds or adds a row of the ledger. Returns NULL if the table is full. */
struct ledger_destination *attachment_destination(struct attachment *attachment, int name,
                                                  int port);
