/* A sandbox is a session with a lifetime, that starts in the user's home. */
#pragma once

#include "schema/fields.h"
#include "sessions/sessions.h"

/* `body` is E2B's. While a sandbox that the caller made with `idempotency_key` (may be NULL) is
 * live, this gives that one. */
int e2b_create_sandbox(const json_t *body, const struct caller *caller, const char *idempotency_key,
                       struct session **ret, struct error *err);
/* ERROR_NOT_FOUND for one that has ended, and for a session that is not a sandbox. */
int e2b_find_sandbox(const struct caller *caller, const char *id, struct session **ret,
                     struct error *err);

/* `timeout`, in seconds, or E2B's default. */
int e2b_read_lifetime(struct fields fields, int64_t *ret_ms, struct error *err);

/* From a session's view; NULL if that session is not a live sandbox. */
json_t *e2b_describe_sandbox(const json_t *view);
