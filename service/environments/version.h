/* The inside of a `struct environment`. */
#pragma once

#include <pthread.h>

#include "environments/environments.h"
#include "store/environments.h"

struct environment {
    _Atomic int references;
    _Atomic bool is_retired; /* its files go with the last reference */
    char *name, *directory, *python;
    json_t *installed, *modules;
    const char *fault; /* why runs cannot use it, as a clause; or NULL */

    pthread_mutex_t site_lock;
    struct python_site *site; /* made on first use */
};

struct environment *version_create(const char *name, const struct version_record *record);
/* NULL is fine in these. */
struct environment *version_retain(struct environment *version);
struct version_record version_record_of(const struct environment *version);
void version_retire(struct environment *version);

/* The real path of the service's interpreter, which names its minor version; to free(). */
char *version_current_python(void);
