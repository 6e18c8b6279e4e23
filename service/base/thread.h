/* Named threads, and background work that the service finishes before it stops. */
#pragma once

#include <pthread.h>

#include "base/error.h"

/* Starts a named thread. The caller must join it, unless `ret` is NULL, which detaches it. */
int thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *ret,
                 struct error *err);

/* Runs `work` on a new thread, or on the calling thread if no new one can be started. */
void background_run(const char *name, void (*work)(void *argument), void *argument);
/* Waits until all background work is done, including any that is added meanwhile. */
void background_wait(void);
