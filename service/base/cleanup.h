/* Cleanup attributes, which release a resource when its variable goes out of scope. Always
 * initialise such a variable where it is declared. */
#pragma once

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Keeps errno, so that a failure can still be described after its descriptor is gone. */
static inline void close_fd(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        (void)close(*fd);
    *fd = -1;
    errno = saved;
}
#define auto_close __attribute__((cleanup(close_fd)))

static inline int take_fd(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}
#define auto_free __attribute__((cleanup(free_pointer)))

static inline void *take_pointer(void *pointer)
{
    void *taken = *(void **)pointer;
    *(void **)pointer = NULL;
    return taken;
}
#define TAKE(pointer) ((__typeof__(pointer))take_pointer(&(pointer)))

static inline pthread_mutex_t *lock_mutex(pthread_mutex_t *mutex)
{
    (void)pthread_mutex_lock(mutex);
    return mutex;
}

static inline void unlock_mutex(pthread_mutex_t **mutex)
{
    (void)pthread_mutex_unlock(*mutex);
}

/* Holds the mutex until the end of the enclosing block. */
#define LOCK(mutex) \
    __attribute__((cleanup(unlock_mutex), unused)) pthread_mutex_t *held_lock = lock_mutex(mutex)
