/* A background thread that calls a function repeatedly. Between two calls, or rounds, it sleeps
 * until the time that the function asked for, or until it is woken. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct periodic_task {
    const char *name;
    /* Returns the time at which the next round is due, which may be 0 for at once, or NEVER.
     * `was_woken` says whether periodic_task_wake() was called since the last round began. */
    int64_t (*round)(bool was_woken);
    /* Each round waits this long first, so that it handles a burst of wakes together. */
    int64_t delay_ms;

    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    bool is_asleep;
    _Atomic bool is_running, is_woken;
};

#define PERIODIC_TASK(thread_name, function, delay)                             \
    {                                                                           \
        .name = (thread_name), .round = (function), .delay_ms = (delay),        \
        .mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER \
    }

/* The first round is due at once. */
int periodic_task_start(struct periodic_task *task, struct error *err);
/* Makes a round due. It costs a system call only if the thread is asleep. */
void periodic_task_wake(struct periodic_task *task);
/* Waits for a round in progress, so a long round should watch `is_running`. It is safe to call on a
 * task that was never started. */
void periodic_task_stop(struct periodic_task *task);
