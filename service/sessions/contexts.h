/* A context is one line of calls in a session, with Python variables and a shell state of its own.
 * Its calls run in order; contexts overlap, and share the files. A context's id may be NULL for the
 * first, which every session has. An unknown one is ERROR_NOT_FOUND. */
#pragma once

#include "sessions/sessions.h"

/* These describe a context as {"id", "language", "cwd"}. The language is only a label. */
int session_add_context(struct session *session, const struct language *language,
                        const char *directory, json_t **ret, struct error *err);
/* An array, the first context first. */
json_t *session_list_contexts(struct session *session);

/* Forgets its variables, stopping any call that is running in it. */
int session_restart_context(struct session *session, const char *id, struct error *err);
/* The same, and calls that wait for it are cancelled. The first context is only restarted. */
int session_remove_context(struct session *session, const char *id, struct error *err);

/* As jobs_submit() and jobs_execute(), for a request parsed as REQUEST_SESSION_CALL. These set the
 * submission's host. */
int session_submit(struct session *session, const char *context_id, struct submission *submission,
                   struct job **ret, struct error *err);
int session_execute(struct session *session, const char *context_id, struct submission *submission,
                    const struct hangup *hangup, struct job **ret, struct error *err);
