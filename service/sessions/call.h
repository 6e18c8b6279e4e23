/* What Python calls, Bash calls and commands share: input files before, and changed files after. */
#pragma once

#include "runtimes/streams.h"
#include "runtimes/watch.h"
#include "sessions/session.h"

struct call {
    struct session *session;
    const struct program *program;
    const struct run_observer *observer;
    struct outcome *outcome;
    struct streams streams;
    struct strings env; /* the call's own */
    struct measurement baseline;
    int64_t started_at;
};

/* `perform` starts the work with `call->streams`, and calls call_watch(). If it fails instead, the
 * outcome says so. */
void call_run(struct session *session, const struct program *program,
              const struct run_observer *observer, struct outcome *outcome,
              int (*perform)(struct call *call, void *context, struct error *err), void *context);

/* `call_fd` is as in a struct watch_spec. */
void call_watch(struct call *call, struct process *process, int call_fd, struct stop_policy stop);

/* Starts `bash -c SCRIPT` with the call's streams and arguments, and the session's variables. The
 * command brings any other setting. */
int call_start_bash(struct call *call, struct process *process, const char *script,
                    struct command_line *command, struct error *err);
