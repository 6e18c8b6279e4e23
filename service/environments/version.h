/* A version is the result of one successful build. Other layers see it as an opaque `struct
 * environment`. */
#pragma once

#include <pthread.h>

#include "environments/environments.h"
#include "store/environments.h"

struct environment {
    _Atomic int references;
    _Atomic bool is_retired; /* Its files are deleted when the last reference is released. */
    char *name, *directory, *python;
    json_t *installed, *modules;
    const char *fault; /* A clause that says why runs cannot use it, or NULL if they can. */

    pthread_mutex_t site_lock;
    struct python_site *site; /* This is created on first use. */
};

struct environment *version_create(const char *name, const struct version_record *record);
/* These three accept NULL. */
struct environment *version_retain(struct environment *version);
struct version_record version_record_of(const struct environment *version);
void version_retire(struct environment *version);
/* Renames the directory of a version that nothing uses yet. */
int version_move(struct environment *version, const char *directory, struct error *err);

/* Returns the real path of the service's interpreter, which changes with Python's minor version.
 * The caller frees it. */
char *version_current_python(void);
