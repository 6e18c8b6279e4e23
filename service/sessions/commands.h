/* Commands are shell commands that overlap with a session's calls and with each other, and keep
 * no state. Each is a job, judged and recorded like any other, and is known by its process id until
 * it ends. An unknown one is ERROR_NOT_FOUND. */
#pragma once

#include "sessions/sessions.h"

struct command_options {
    const char *directory; /* It is absolute. */
    /* Input then comes from session_write_to_command(), and not from the request. */
    bool keeps_input_open;
    json_t *label; /* session_visit_commands() hands this back. It may be NULL. */
};

/* Submits a bash request that was parsed as REQUEST_SESSION_CALL, and returns the process id. The
 * job goes on whether or not anyone waits for it. */
int session_start_command(struct session *session, const struct command_options *options,
                          struct submission *submission, struct job **ret, struct error *err);

/* `visit` runs under the session's lock. */
void session_visit_commands(struct session *session,
                            void (*visit)(void *state, int pid, json_t *label), void *state);
/* Gives a new handle on its job. */
int session_find_command(struct session *session, int pid, struct job **ret, struct error *err);
/* Signals its whole process group. */
int session_signal_command(struct session *session, int pid, int signal, struct error *err);
/* Waits a few seconds for the command to read. The error is ERROR_CONFLICT if its input is
 * closed. */
int session_write_to_command(struct session *session, int pid, struct bytes input,
                             struct error *err);
int session_close_command_input(struct session *session, int pid, struct error *err);
