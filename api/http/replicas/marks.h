/* How replicas know each other's messages. A forwarded request carries a mark, and its answer a
 * receipt. Both are sealed, so only a holder of the seal key can make or read one.
 *
 * A mark names the lease that it is meant for, the method and the target, and holds a ticket. A
 * replica takes each of its tickets once, and every receipt brings a new one, so a mark cannot be
 * used twice and no clocks are compared. The first ticket comes from a greeting, which is a mark
 * without one and grants nothing. */
#pragma once

#include "api/http/server/request.h"

#define MARK_HEADER "Cordon-Forwarded"
#define RECEIPT_HEADER "Cordon-Receipt"

struct mark {
    int64_t lease;
    int64_t ticket;    /* It is 0 in a greeting. */
    int64_t waited_us; /* How long ago the client's request arrived. */
    const char *client;
    bool is_counted; /* The request has counted against its key's rate. */
};

struct receipt {
    int64_t ticket;
    bool is_misdirected; /* The request had no effect, and must be located again. */
    bool may_stall;      /* See request_excuse_stalls(). */
};

/* The sender's side */

/* Returns the header's value, to free(). */
char *mark_make(const struct mark *mark, const char *method, const char *target);
/* Returns false unless `text`, which may be NULL, is a replica's receipt for that very mark. */
bool receipt_read(const char *text, const char *mark, struct receipt *ret);

/* The receiver's side */

/* Fills `request->mark` if the request has one. A false one is ERROR_FORBIDDEN, and one that is
 * used up or meant for another lease is -EREMOTE. */
int mark_accept(struct request *request, struct error *err);
/* Adds a receipt to the answer, if a replica sent the request. */
void receipt_add(struct request *request);
