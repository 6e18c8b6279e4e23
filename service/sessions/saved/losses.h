/* What an image leaves behind, and how a job is told of it. */
#pragma once

#include "sessions/context.h"

/* Each is an array of {"name", "reason"}. */
struct losses {
    json_t *variables, *processes, *files;
};

/* Copies the three lists from an image's summary, or makes them empty if that is NULL. */
struct losses losses_read(const json_t *summary);
void losses_write(const struct losses *losses, json_t *summary);
void losses_free(struct losses *losses);

/* Adds all of a context's Python variables. `names` is NULL if they are not known. */
void losses_add_namespace(struct losses *losses, const json_t *names, const char *reason);
/* A context has the variables `kept` of the time `since`, from the image of that `summary`. This
 * adds what that image had lost, and what has changed. `names` is NULL if today's are not known. */
void losses_add_changes(struct losses *losses, const char *since, const json_t *names,
                        const json_t *kept, const json_t *summary, const char *reason);
/* Adds the session's processes, other than the interpreters of the contexts in `idle`. */
void losses_add_processes(struct losses *losses, struct session *session,
                          struct context *const idle[MAX_CONTEXTS]);

/* Appends a sentence for each list that is not empty, each with a space before it. */
void losses_describe(const struct losses *losses, struct buffer *out);
