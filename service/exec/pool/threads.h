/* A thread pool that makes sandboxes ahead and clears used ones away, off a request's path. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

int pool_threads_start(struct error *err);
/* Finishes the tasks that are waiting. */
void pool_threads_stop(void);

/* Returns false if the threads are stopped or behind. The caller then does the task or drops it. */
bool pool_threads_add(void (*task)(void *argument), void *argument);
