/* The sessions, snapshots and forks that were asked for with an Idempotency-Key. Each is noted in
 * the change that adds it, and is forgotten with its own record. */
#pragma once

#include "base/error.h"
#include "base/strings.h"

struct keyed_request {
    const char *owner, *key, *fingerprint;
    bool may_hold_secrets; /* Then its fingerprint is stored sealed. */
};

/* Appends the ids of what an earlier request with that key made, in their order. ERROR_CONFLICT if
 * it had another fingerprint. */
int store_keyed_results_find(const struct keyed_request *request, struct strings *ids,
                             struct error *err);
/* Frees the key with which that session was made. */
int store_keyed_results_forget(const char *session_id, struct error *err);
