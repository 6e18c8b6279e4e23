/* Watching supervises one started process, or one call in an interpreter, to its end. It
 * collects output, messages, denials and usage, and it enforces limits and cancellation. */
#pragma once

#include "exec/channel.h"
#include "exec/observer.h"
#include "exec/ready_sandbox.h"
#include "exec/tool_server.h"

/* This says how a process is asked to stop before it is killed. */
struct stop_policy {
    int signal;
    bool to_group;
    int64_t grace_ms;
};
/* It sends SIGTERM to the group, and allows 200 ms. */
extern const struct stop_policy stop_for_good;

/* Takes all of a process's output as it is, beside what the outcome keeps. */
struct output_sink {
    void *context;
    void (*add)(void *context, enum stream stream, struct bytes data);
    /* While this is true no more is read, so the process waits in its next write. */
    bool (*is_full)(void *context);
};

struct watch_spec {
    struct sandbox *sandbox;
    struct process *process;
    struct uplink *uplink; /* It may be NULL. */
    /* This and the time are taken before it starts, since a short one can be over before it is
     * watched. */
    struct measurement baseline;
    int64_t started_at;
    int outputs[STREAM_COUNT]; /* They come from output_pipe(), and stay open. */
    bool has_terminal;         /* Then stdout is the terminal's master instead, and stderr is -1. */
    const struct output_sink *sink; /* It may be NULL. */
    /* It may be one of many that sleep in the sandbox for hours, and is then looked at less often.
     */
    bool is_background;
    /* This leads to an interpreter, whose "done" ends the watch while the process lives on. With
     * NULL, programs connect to the sandbox's listener, and the watch lasts until the process
     * ends. */
    struct channel *channel;
    struct tool_server *tools; /* It may be NULL. The watch stops it. */
    const struct limits *limits;
    const struct expectation *expectation; /* It may be NULL. */
    bool raw_output; /* A stream that is not UTF-8 is also kept as it is, in `extras`. */
    /* Secrets among these variables are masked in denials. Either list may be NULL. */
    const struct strings *env, *session_env;
    struct stop_policy stop;
    /* At a blocking act it gets STOP_SIGNAL and the policy's grace, and is not killed at once. */
    bool handles_stop_signal;
    const struct run_observer *observer; /* It may be NULL. */
};

/* Fills an initialised outcome, except for its files. Afterwards, process_has_ended() and
 * sandbox_is_alive() tell what is left. */
void watch(const struct watch_spec *spec, struct outcome *outcome);
