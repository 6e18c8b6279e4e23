/* Commands are shell commands that overlap with a session's calls and with each other, and keep
 * no state. Each is a job, judged and recorded like any other, and is known by its process id until
 * it ends. An unknown one is ERROR_NOT_FOUND. A pause or a roll-back ends them all. */
#pragma once

#include "sandbox/terminal.h"
#include "sessions/command_output.h"

enum command_input {
    INPUT_NONE,
    INPUT_PIPE,
    /* The terminal is its controlling one, and all three streams. What it shows counts as stdout.
     */
    INPUT_TERMINAL,
};

struct command_options {
    const char *directory; /* It is absolute. */
    enum command_input input;
    struct terminal_size size;
    /* This replaces the request's limit, up to `config.max_command_ms`, for which 0 stands. */
    int64_t timeout_ms;
    json_t *label; /* session_visit_commands() hands this back. It may be NULL. */
};

/* A caller's view of a command, which stays good after its end. */
struct attachment {
    int pid;
    bool has_terminal;
    struct job *job; /* Its record has only the start and the end of a long output, as text. */
    struct output_reader *output;
};
void attachment_close(struct attachment *attachment);

/* Submits a bash request that was parsed as REQUEST_SESSION_CALL. The job goes on whether or not
 * anyone stays attached. */
int session_start_command(struct session *session, const struct command_options *options,
                          struct submission *submission, struct attachment *ret, struct error *err);
int session_attach_to_command(struct session *session, int pid, struct attachment *ret,
                              struct error *err);

/* `visit` runs under the session's lock. */
void session_visit_commands(struct session *session,
                            void (*visit)(void *state, int pid, json_t *label), void *state);
/* Signals its whole process group. */
int session_signal_command(struct session *session, int pid, int signal, struct error *err);

/* The rest are ERROR_CONFLICT for a command whose input is of another kind, or is closed. */

/* Waits for as long as the command takes to make room for `data`, unless `hangup` happens. */
int session_write_to_command(struct session *session, int pid, enum command_input kind,
                             struct bytes data, const struct hangup *hangup, struct error *err);
/* Closes a pipe. Doing that again is no error. */
int session_close_command_input(struct session *session, int pid, struct error *err);
int session_resize_terminal(struct session *session, int pid, struct terminal_size size,
                            struct error *err);
