/* One HTTP request, from its headers until its answer has been sent. */
#pragma once

#include <jansson.h>

#include "api/http/respond.h"
#include "base/error.h"
#include "base/ids.h"
#include "keys/caller.h"

enum { SIZE_UNKNOWN = -1 };

struct request {
    char method[16];
    const char *path;      /* as sent: not decoded, and without the query */
    json_t *query;         /* decoded names and values, or NULL; repeats are joined by commas */
    int64_t declared_size; /* of the body; SIZE_UNKNOWN if it is chunked */
    struct caller caller;  /* unset on a public route */
    struct buffer body;
    /* Bytes of `body_budget`, given back when the request ends unless a job takes them over. */
    int64_t held_bytes;
    void *state; /* see request_attach() */

    /* The rest is the HTTP layer's own. */
    struct MHD_Connection *transport;
    struct connection *connection;
    const struct protocol *protocol;
    const struct route *route; /* or NULL */
    json_t *captures;          /* what the pattern's names matched, or NULL */
    void (*release_state)(void *state);
    char logged_id[ID_SIZE];
    int64_t started_at, received_bytes, sent_bytes;
    int64_t answer_bytes; /* see answer_room.h */
    bool refused, hung_up, revoked, is_safe_to_repeat, body_unread;
    struct error refusal;
    struct answer answer;
};

/* These give NULL for what is absent. Captures and parameters are UTF-8 without NUL. A capture is
 * decoded but not normalised: it may hold "/" and "..". */
const char *request_header(const struct request *request, const char *name);
const char *request_capture(const struct request *request, const char *name);
const char *request_parameter(const struct request *request, const char *name);

bool request_method_is(const struct request *request, const char *method);

/* Sets `request->state`. `release` (may be NULL) gets it when the request ends, however it ends. */
void request_attach(struct request *request, void *state, void (*release)(void *state));

/* Whether the key that the request came with has been revoked or rotated since. */
bool request_is_revoked(struct request *request);
/* Whether the request is revoked, or its client has closed the connection. Neither wakes a blocked
 * handler, so wait in slices of HANGUP_CHECK_MS and ask. */
bool request_is_abandoned(struct request *request);
enum { HANGUP_CHECK_MS = 250 };

/* Names the job or session that the request is about, in its log line. */
void request_log_id(struct request *request, const char *id);

void request_free(struct request *request);
