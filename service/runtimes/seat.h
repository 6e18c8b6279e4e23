/* A fresh sandbox with one process waiting in it: all that a run needs. */
#pragma once

#include "runtimes/streams.h"

/* Init, the namespaces and the page tables of two forks, which no cgroup of a seat counts. */
enum { SEAT_UNMEASURED_BYTES = 2 * MIB };

struct seat {
    struct sandbox *sandbox;
    struct process *process;
    struct measurement baseline; /* what getting ready cost, which is not the program's */
    struct streams *streams;     /* for its process; NULL once they are closed */
    bool is_warm;                /* its processes can carry on in the template's Python */
    bool is_standing_by;         /* its process has been started: see execute_ahead() */
    int gate;                    /* and waits on this socket */
    int64_t overhead;            /* see seat_count_as_overhead() */
};

int seat_create(struct template *template, const struct limits *limits, enum pace pace,
                struct seat *ret, struct error *err);
/* For a seat that no job or session answers for, whose processes use `bytes`. It counts until the
 * next call, or until it is destroyed. */
void seat_count_as_overhead(struct seat *seat, int64_t bytes);
/* For a holder that gives its processes other streams. */
void seat_close_streams(struct seat *seat);
/* Kills all that is in it, and waits. An empty one is fine. */
void seat_destroy(struct seat *seat);
/* The same, but the waiting is left to a keeper. */
void seat_leave(struct seat *seat);
#define auto_seat __attribute__((cleanup(seat_leave)))
