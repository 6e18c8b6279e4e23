/* Saves what a context keeps in memory between calls, and loads it into another sandbox. The bytes
 * are made and read inside sandboxes. The service only seals and stores them.
 *
 * No call may be running in the context. Neither function is a job, and each is bound by the
 * session's limits and by the time allowed. Whatever cannot be carried is appended to
 * `lost`, an array of {"name", "reason"}. A reason is a clause, such as "it is an open socket". */
#pragma once

#include "sessions/context.h"

struct saved_variables {
    int python;            /* a file from sealable_file(), or -1 if none has run */
    struct buffer shell;   /* It has none of the session's own `env`. */
    json_t *names;         /* an array of the Python variables in the file, or NULL */
    int64_t counted_bytes; /* the size of a file from variables_save(), held of `memory_budget` */
};
#define SAVED_VARIABLES_INIT \
    {                        \
        .python = -1         \
    }
void saved_variables_free(struct saved_variables *saved);
#define auto_saved_variables __attribute__((cleanup(saved_variables_free)))

struct time_allowed {
    int64_t deadline; /* a now_us() time */
    /* Unless this is 0, a value that shows no progress for so long, or that crashes or passes the
     * memory limit, is only lost. The others are then tried again without it. */
    int64_t per_value_us;
};

/* Variables get as long as a call does, but at least `min_ms`, since a short timeout_ms must not
 * cost a session its data. With `skips_values`, that is what each value gets. */
struct time_allowed variables_time(const struct session *session, int64_t min_ms,
                                   bool skips_values);

/* Changes nothing in the context, even if it fails. It fails only if Python's variables could not
 * be saved as a whole, as at the memory limit or the deadline. `ret->shell` and `ret->names` are
 * filled in even then, as far as they are known. */
int variables_save(struct context *context, struct time_allowed time, struct saved_variables *ret,
                   json_t *lost, struct error *err);

/* The context is new, and the session's files are in place. A variable that does not load is lost,
 * which is no failure. If the interpreter dies or the deadline passes, this fails, and the context
 * has its shell's state and no interpreter. */
int variables_load(struct context *context, struct saved_variables *saved, struct time_allowed time,
                   json_t *lost, struct error *err);
