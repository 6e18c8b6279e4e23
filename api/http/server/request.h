/* One HTTP request, from its headers until its answer has been sent. */
#pragma once

#include <jansson.h>

#include "api/http/server/respond.h"
#include "base/error.h"
#include "base/ids.h"
#include "keys/caller.h"

enum { SIZE_UNKNOWN = -1 };

enum host_kind { HOST_API, HOST_E2B, HOST_E2B_PORT, HOST_OPEN_PORT };

/* What a request's Host stands for: see routing/hosts.h. */
struct named_host {
    enum host_kind kind;
    char label[ID_SIZE]; /* It is an open port's label, a sandbox's id, or empty. */
    int port;
    bool is_from_headers; /* The Host is the API's, and E2B's headers name the port. */
    bool is_under_e2b;    /* Such a request's path starts with /e2b. */
};

static inline bool host_is_a_port(enum host_kind kind)
{
    return kind == HOST_E2B_PORT || kind == HOST_OPEN_PORT;
}

/* What another replica says of a request that it passed on: see replicas/marks.h. */
struct accepted_mark {
    bool is_authentic; /* A replica made it. */
    bool is_forwarded; /* It is also fresh, and meant for this replica. */
    int64_t waited_us;
    char client[64];
};

struct request {
    char method[32];
    struct named_host host;
    const char *path;      /* It is as it was sent: not decoded, and without the query. */
    json_t *query;         /* Decoded parameters, or NULL. Repeats are joined by commas. */
    int64_t declared_size; /* The body's size, or SIZE_UNKNOWN if it is chunked. */
    struct caller caller;  /* It is unset on a public route. */
    struct buffer body;
    /* Bytes of `body_budget`, given back when the request ends unless a job takes them over. */
    int64_t held_bytes;
    void *state; /* The route sets it with request_attach(). */

    /* Routes do not use the rest. */
    struct MHD_Connection *transport;
    struct connection *connection;
    const struct protocol *protocol;
    const struct route *route; /* It is NULL if no route matches. */
    json_t *captures;          /* What the names in the route's pattern matched, or NULL. */
    char *moved_path;          /* This holds `path`, if the Host has changed that. */
    struct relay *relay;
    struct forwarding *forwarding;
    const char *forwarded_to; /* This names the replica that answered it, or is NULL. */
    struct accepted_mark mark;
    void (*release_state)(void *state);
    char logged_id[ID_SIZE];
    int64_t started_at, received_bytes, sent_bytes;
    int64_t answer_bytes; /* Bytes of `body_budget` that the answer holds. */
    bool hung_up, revoked;
    bool was_in_doubt; /* It counts as revoked only because the keys could not be read. */
    bool refused;
    bool may_stall;
    bool is_counted;        /* It has counted against its key's rate. */
    bool is_elsewhere;      /* It was refused with -EREMOTE. */
    bool is_safe_to_repeat; /* It was refused by a start or a stop, and had no effect. */
    bool body_unread;       /* It was answered before its body arrived. */
    bool is_taken_over;     /* Its connection has stopped speaking HTTP: see transport.h. */
    struct error refusal;
    struct answer answer;
};

/* These give NULL for what is absent. Captures and parameters are UTF-8 without NUL. A capture is
 * decoded but not normalised: it may hold "/" and "..". */
const char *request_header(const struct request *request, const char *name);
const char *request_capture(const struct request *request, const char *name);
const char *request_parameter(const struct request *request, const char *name);

/* Returns the address of the client, even if another replica passed the request on. */
const char *request_client(const struct request *request);
/* Returns the path and the query, as they were sent. */
const char *request_target(const struct request *request);
bool request_method_is(const struct request *request, const char *method);

/* Sets `request->state`. `release` (may be NULL) gets it when the request ends, however it ends. */
void request_attach(struct request *request, void *state, void (*release)(void *state));

/* Whether the key that the request came with has been revoked or rotated since. */
bool request_is_revoked(struct request *request);
/* Whether the request is revoked, or its client has closed the connection. Neither wakes a blocked
 * handler, so wait in slices of HANGUP_CHECK_MS and ask. */
bool request_is_abandoned(struct request *request);
enum { HANGUP_CHECK_MS = 250 };

/* Lets the client of a streamed answer stall past --client-timeout-ms, for as long as `is_excused`
 * says so of `request->state`. Another thread calls that, and it must not block. */
void request_excuse_stalls(struct request *request, bool (*is_excused)(void *state));
/* Waits until the client has taken all that was streamed so far. The excuse ends with the request,
 * so call this before the last piece. */
bool request_await_client(struct request *request, int64_t deadline);

/* Names the job or session that the request is about, in its log line. */
void request_log_id(struct request *request, const char *id);

void request_free(struct request *request);

/* Decodes part of a URL into a JSON string. It returns NULL if that holds NUL or is not UTF-8. */
json_t *percent_decode(struct bytes text);
