/* A context is one line of calls in a session, with interpreters and a shell state of its own.
 * Its calls run in order; contexts overlap, and share the files. A context's id may be NULL for the
 * first, which every session has. An unknown one is ERROR_NOT_FOUND. */
#pragma once

#include "sessions/sessions.h"

enum { CONTEXT_ID_SIZE = 17, MAX_CONTEXTS = 32 };

struct context_info {
    char id[CONTEXT_ID_SIZE];
    const struct language *language; /* It is only a label. */
    const char *directory;           /* It is borrowed. */
};

/* Adds a context with the language and directory of `info`, and fills in its id. */
int session_add_context(struct session *session, struct context_info *info, struct error *err);
/* Visits the first context first. `visit` runs under the session's lock. */
int session_visit_contexts(struct session *session,
                           void (*visit)(void *state, const struct context_info *), void *state,
                           struct error *err);

/* Forgets its variables, stopping any call that is running in it. */
int session_restart_context(struct session *session, const char *id, struct error *err);
/* The same, and calls that wait for it are cancelled. The first context is only restarted. */
int session_remove_context(struct session *session, const char *id, struct error *err);

/* As jobs_submit() and jobs_execute(), for a request parsed as REQUEST_SESSION_CALL. These set the
 * submission's host. `ret_count` is how many calls the context has had since its last restart. */
int session_submit(struct session *session, const char *context_id, struct submission *submission,
                   struct job **ret, int64_t *ret_count, struct error *err);
int session_execute(struct session *session, const char *context_id, struct submission *submission,
                    const struct hangup *hangup, struct job **ret, struct error *err);
