/* Saves what a context keeps in memory between calls, and loads it into another sandbox. The bytes
 * are made and read inside sandboxes. The service only seals and stores them.
 *
 * No call may be running in the context. Neither function is a job, and each is bound by the
 * session's limits and by `deadline`, a now_us() time. Whatever cannot be carried is appended to
 * `lost`, an array of {"name", "reason"}. A reason is a clause, such as "it is an open socket". */
#pragma once

#include "sessions/context.h"

struct saved_variables {
    int python;            /* a regular file that is read from its start, or -1 if none has run */
    struct buffer shell;   /* It has none of the session's own `env`. */
    json_t *names;         /* an array of the Python variables in the file, or NULL */
    int64_t counted_bytes; /* what a file from variables_save() holds of `memory_budget` */
};
#define SAVED_VARIABLES_INIT \
    {                        \
        .python = -1         \
    }
void saved_variables_free(struct saved_variables *saved);
#define auto_saved_variables __attribute__((cleanup(saved_variables_free)))

/* Changes nothing in the context, even if it fails. It fails only if Python's variables could not
 * be saved as a whole, as at the memory limit or the deadline. `ret->shell` and `ret->names` are
 * filled in even then, as far as they are known. */
int variables_save(struct context *context, int64_t deadline, struct saved_variables *ret,
                   json_t *lost, struct error *err);

/* The context is new, and the session's files are in place. A variable that does not load is lost,
 * which is no failure. If the interpreter dies or the deadline passes, this fails, and the context
 * has its shell's state and no interpreter. */
int variables_load(struct context *context, const struct saved_variables *saved, int64_t deadline,
                   json_t *lost, struct error *err);
