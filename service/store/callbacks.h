/* The callbacks of jobs. One is stored in the same commit as its job, becomes pending in the same
 * commit as the job's end, and is removed with the job, so a crash cannot separate the two. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

enum callback_status { CALLBACK_WAITING, CALLBACK_PENDING, CALLBACK_DELIVERED, CALLBACK_FAILED };
extern const char *const callback_status_names[];

struct callback_progress {
    enum callback_status status;
    int64_t attempts;
    int64_t due_at; /* This is a wall_us() time while it is pending, and otherwise 0. */
};

struct stored_callback {
    char *url, *error; /* `error` may be NULL. */
    struct callback_progress progress;
};

/* Fails with ERROR_NOT_FOUND if the job has none. */
int store_callback_read(int64_t job, struct stored_callback *ret, struct error *err);
void stored_callback_free(struct stored_callback *callback);
#define auto_stored_callback __attribute__((cleanup(stored_callback_free)))

/* Appends its secret, if it has one. */
int store_callback_read_secret(int64_t job, struct buffer *out, struct error *err);

/* A notification on this topic says that a replica has left a callback to the others. */
#define CALLBACKS_TOPIC "callbacks"

/* In a shared store, makes the next attempt this lease's, if it is due and nobody is making it.
 * Returns 1 if so, and else 0. A replica that may not send it gets it only once all that are live
 * have said the same, so that the attempt can fail with that reason. */
int store_callback_claim(int64_t job, int64_t lease, int64_t now, bool may_send, struct error *err);

/* Records an attempt, unless the claim of `lease` has ended; 0 needs no claim. `error` may be NULL.
 * The secret is deleted unless it stays pending. */
int store_callback_update(int64_t job, int64_t lease, struct callback_progress progress,
                          const char *error, struct error *err);

/* For --seal-key-lost: fails every callback whose secret no longer opens. */
int store_callbacks_drop_lost_secrets(struct error *err);

struct due_callback {
    int64_t job, due_at;
};

/* Fills `found` with the pending ones that are due soonest, but with at most `max_per_owner` of
 * each owner, and only those that `lease` could claim. Returns their count. */
int store_callbacks_pending(int64_t lease, int max_per_owner, struct due_callback *found, int max,
                            struct error *err);
