/* Named threads, and background work that the service finishes before it stops. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/error.h"

/* Starts a named thread. The caller must join it, unless `ret` is NULL, which detaches it. */
int thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *ret,
                 struct error *err);

/* Tasks that are waited for together. Zero-initialised, it is empty. */
struct task_group {
    int unfinished;
};
/* Runs `work` on a new thread. Returns false if none can be started. */
bool task_group_start(struct task_group *group, const char *name, void (*work)(void *argument),
                      void *argument);
/* The same, but it then runs `work` on the calling thread. */
void task_group_run(struct task_group *group, const char *name, void (*work)(void *argument),
                    void *argument);
/* Waits until all its tasks are done, including any that are added meanwhile. */
void task_group_wait(struct task_group *group);

/* These are the last two for the service's own group. */
void background_run(const char *name, void (*work)(void *argument), void *argument);
void background_wait(void);
