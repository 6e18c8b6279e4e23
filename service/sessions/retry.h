/* The Idempotency-Key of a new session, a snapshot or a fork. Those of jobs are in
 * jobs/idempotency.h, whose locks are shared between keys, and so cannot be held for as long as a
 * fork may wait for its turn. */
#pragma once

#include "base/codec.h"
#include "sessions/session.h"
#include "store/keyed_results.h"

/* Zero-initialise it. Until its end, a request with the same key waits. */
struct retry {
    struct keyed_request request;
    char fingerprint[SHA256_HEX_SIZE];
    struct strings made; /* the ids of what the first request made, if this one repeats it */
    LIST_ENTRY(retry) in_progress;
};

/* `target` is the id of the session that is asked, or "" for a new one. ERROR_CONFLICT if the key
 * came with another `target` or `asked`. */
int retry_begin(struct retry *retry, const char *owner, const char *key, const char *target,
                const json_t *asked, struct error *err);
/* Another replica may have done the same request meanwhile, which makes this one fail. This returns
 * `result`, or else 0 with `made` filled in. */
int retry_unless_overtaken(struct retry *retry, int result, struct error *err);
void retry_end(struct retry *retry);
#define auto_retry __attribute__((cleanup(retry_end)))
