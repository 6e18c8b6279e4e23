/* A ready sandbox is a fresh one with a process waiting in it, which is all that a run needs. */
#pragma once

#include "runtimes/streams.h"

/* Init, the namespaces and the page tables of two forks take this much, outside the cgroup. */
enum { SEAT_UNMEASURED_BYTES = 2 * MIB };

struct seat {
    struct sandbox *sandbox;
    struct process *process;
    struct measurement baseline; /* Getting ready cost this, which is not charged to the program. */
    struct streams *streams;     /* These are for its process, and NULL once they are closed. */
    bool is_warm;                /* Its processes can carry on in the template's Python. */
    bool is_standing_by;         /* execute_ahead() has started its process. */
    int start_socket;            /* A process that was started ahead waits on this socket. */
    int64_t overhead;            /* This much is counted as the service's overhead. */
};

int seat_create(struct template *template, const struct limits *limits, enum pace pace,
                struct seat *ret, struct error *err);
/* Counts a sandbox that no job or session pays for, and whose processes use `bytes`, as
 * overhead. That holds until the next call, or until it is destroyed. */
void seat_count_as_overhead(struct seat *seat, int64_t bytes);
/* This is for a holder that gives its processes other streams. */
void seat_close_streams(struct seat *seat);
/* Kills all that is in it, and waits. It accepts an empty one. */
void seat_destroy(struct seat *seat);
/* Does the same, but leaves the waiting to a background thread. */
void seat_leave(struct seat *seat);
#define auto_seat __attribute__((cleanup(seat_leave)))
