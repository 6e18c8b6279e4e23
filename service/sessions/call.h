/* Calls in every language, and commands, share these steps: input files are written before, and
 * changed files are collected after. */
#pragma once

#include "exec/streams.h"
#include "exec/watch.h"
#include "sessions/lifecycle.h"

struct call {
    struct session *session;
    const struct program *program;
    const struct run_observer *observer;
    struct outcome *outcome;
    struct streams streams;
    struct strings env; /* These are the call's own variables. */
    struct measurement baseline;
    int64_t started_at;
    ino_t *shared_pipes;       /* See call_share_pipes(). It may be NULL. */
    struct tool_server *tools; /* It is NULL unless the call has tools. */
    /* A command sets these two, which are as in a struct watch_spec. */
    const struct output_sink *sink;
    bool has_terminal;
};

/* `perform` starts the work with `call->streams`, and calls call_watch(). If it fails instead, the
 * outcome says so. */
void call_run(struct session *session, const struct program *program,
              const struct run_observer *observer, struct outcome *outcome,
              int (*perform)(struct call *call, void *context, struct error *err), void *context);

/* Lets the call hear the processes that earlier calls have left running, by using the pipes which
 * they write to. `pipes` carries those from call to call, and starts as zeros. Call this before the
 * streams are handed over. */
void call_share_pipes(struct call *call, ino_t pipes[STREAM_COUNT]);

/* `channel` is as in a struct watch_spec. */
void call_watch(struct call *call, struct process *process, struct channel *channel,
                struct stop_policy stop);

/* Makes `command` run `bash -c SCRIPT` with the call's streams and arguments. The session's
 * variables go beneath those that `command` has already. */
void call_describe_bash(const struct call *call, const char *script, struct command_line *command);
