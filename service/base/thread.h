#pragma once

#include <pthread.h>

#include "base/error.h"

/* Starts a named thread: one to join, or with `ret` NULL a detached one. */
int thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *ret,
                 struct error *err);
