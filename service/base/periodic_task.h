/* A background thread that works in rounds, and between them sleeps until a time or until woken. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct periodic_task {
    const char *name;
    /* Returns when the next round is due if nobody wakes it: 0 for at once, or NEVER. `was_woken`
     * tells of a periodic_task_wake() since the last round began. */
    int64_t (*round)(bool was_woken);
    int64_t delay_ms; /* before each round, so that it takes many wakes together */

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
/* Waits for a round that has begun; a long one watches `is_running`. Harmless if not started. */
void periodic_task_stop(struct periodic_task *task);
