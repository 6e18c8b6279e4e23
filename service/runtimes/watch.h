/* Supervises one started process, or one call in an interpreter, to its end: output, reports,
 * denials, usage, limits and cancellation. */
#pragma once

#include "runtimes/run.h"
#include "runtimes/seat.h"

/* How a process is asked to stop before it is killed. */
struct stop_policy {
    int signal;
    bool to_group;
    int64_t grace_ms;
};
extern const struct stop_policy stop_for_good; /* SIGTERM to its group, and 200 ms */

struct watch_spec {
    struct sandbox *sandbox;
    struct process *process;
    struct measurement baseline; /* taken before it started */
    int64_t started_at;          /* so too, since a short one can be over before it is watched */
    int outputs[STREAM_COUNT];   /* from output_pipe(); they stay open */
    /* A non-blocking stream of reports, whose "done" ends the watch while the process lives on.
     * With -1, reports come through the sandbox's listener, and only its end counts. */
    int call_fd;
    const struct limits *limits;
    /* Secrets among these variables are masked in denials. Either list may be NULL. */
    const struct strings *env, *session_env;
    struct stop_policy stop;
    const struct run_observer *observer; /* or NULL */
};

/* Fills an initialised outcome, but for its files. Afterwards, process_has_ended() and
 * sandbox_is_alive() tell what is left. */
void watch(const struct watch_spec *spec, struct outcome *outcome);
