/* The service-wide budgets. Work is admitted against them, so that it waits or is refused instead
 * of failing half way for want of memory or file descriptors. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct budget {
    int64_t capacity;
    _Atomic int64_t used;
};

/* Bytes of request bodies that are being read, parsed or queued, and of answers being sent. */
extern struct budget body_budget;
/* Bytes in sandboxes. A running job counts at its limit; sessions and the overhead count at what
 * they use. */
extern struct budget memory_budget;
/* The file descriptors of this process, by the estimates below. */
extern struct budget descriptor_budget;

/* Returns false, and takes nothing, if the amount does not fit. */
bool budget_try_take(struct budget *budget, int64_t amount);
/* Takes any amount, unless nothing is left. */
bool budget_take_unless_spent(struct budget *budget, int64_t amount);
/* Counts what is already in use, even past the capacity. A negative amount gives back. */
void budget_take(struct budget *budget, int64_t amount);
void budget_give(struct budget *budget, int64_t amount);

/* The overhead is what the service's own sandboxes hold: templates, ready sandboxes and parsers.
 * Nothing admits them, so they are counted even past the capacity. `counted` is the share of one
 * of them, which starts at 0 and must be set back to 0 in the end. */
void overhead_set(int64_t *counted, int64_t bytes);
int64_t overhead_bytes(void);
/* The part of the memory budget that the overhead leaves to others. It is never less than half, or
 * sessions and environment builds would starve under a tiny budget or beside many templates. */
int64_t overhead_leaves(void);
/* Takes from `memory_budget` if the bytes fit in what overhead_leaves(). */
bool overhead_try_take_beside(int64_t bytes);

/* The most descriptors that each of these keeps open in the service. test_descriptors.py compares
 * the sum with the kernel's count. */
enum {
    DESCRIPTORS_OF_SERVICE = 96,   /* the store, the listener, and connections being turned away */
    DESCRIPTORS_OF_CONNECTION = 2, /* its socket, and a file or a call to the model */
    DESCRIPTORS_OF_SANDBOX = 19,   /* a ready one, or one that is yet to be cleared away */
    DESCRIPTORS_OF_RUN = 29,       /* a job with a sandbox of its own */
    DESCRIPTORS_OF_SESSION = 18,   /* with both of its first context's interpreters */
    DESCRIPTORS_OF_PROCESS = 6,    /* a session's further context, or one of its commands */
    DESCRIPTORS_OF_RELAY = 3,      /* a request to a session's port, beside its connection */
    DESCRIPTORS_OF_LINK = 3,       /* a connection to another replica, and libcurl's pair */
    DESCRIPTORS_OF_CALL = 12,      /* a job that runs in a session */
};

/* Takes descriptors for something that lasts, such as a session. It always leaves room for a few
 * jobs and connections, without which nothing could be done with it. */
bool descriptors_try_take(int64_t count);
/* Takes descriptors for something that only saves time, and so only while most are free. */
bool descriptors_try_take_spare(int64_t count);
