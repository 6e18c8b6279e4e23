/* A fresh sandbox with one process waiting in it: all that a run needs. */
#pragma once

#include "sandbox/process.h"

struct seat {
    struct sandbox *sandbox;
    struct process *process;
    struct measurement baseline; /* what getting ready cost, which is not the program's */
    bool is_warm;                /* its processes can carry on in the template's Python */
};

int seat_create(struct template *template, const struct limits *limits, struct seat *ret,
                struct error *err);
/* Kills all that is in it, and waits. An empty one is fine. */
void seat_destroy(struct seat *seat);
/* The same, but the waiting is left to a keeper. */
void seat_leave(struct seat *seat);
#define auto_seat __attribute__((cleanup(seat_leave)))
