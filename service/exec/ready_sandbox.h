/* A ready sandbox is a fresh one with a process waiting in it, which is all that a run needs. */
#pragma once

#include "exec/streams.h"
#include "network/uplink.h"

/* Init, the namespaces and the page tables of two forks take this much, outside the cgroup. */
enum { READY_SANDBOX_UNMEASURED_BYTES = 2 * MIB };

struct ready_sandbox {
    struct sandbox *sandbox;
    struct process *process;
    struct uplink
        *uplink; /* Whoever takes the sandbox may set this, and it is freed with the rest. */
    struct measurement baseline; /* Getting ready cost this, which is not charged to the program. */
    struct streams *streams;     /* These are for its process, and NULL once they are closed. */
    bool is_warm;                /* Its processes can carry on in the template's Python. */
    bool is_prestarted;          /* execute_ahead() has started its process. */
    int start_socket;            /* A process that was started ahead waits on this socket. */
    int64_t overhead;            /* This much is counted as the service's overhead. */
};

int ready_sandbox_create(struct template *template, enum sandbox_use use,
                         const struct limits *limits, enum pace pace, struct ready_sandbox *ret,
                         struct error *err);
/* Counts a sandbox that no job or session pays for, and whose processes use `bytes`, as
 * overhead. That holds until the next call, or until it is destroyed. */
void ready_sandbox_count_as_overhead(struct ready_sandbox *ready, int64_t bytes);
/* This is for a holder that gives its processes other streams. */
void ready_sandbox_close_streams(struct ready_sandbox *ready);
/* Kills all that is in it, and waits. It accepts an empty one. */
void ready_sandbox_destroy(struct ready_sandbox *ready);
/* Does the same, but leaves the waiting to a background thread unless it holds much memory. */
void ready_sandbox_leave(struct ready_sandbox *ready);
#define auto_ready_sandbox __attribute__((cleanup(ready_sandbox_leave)))
