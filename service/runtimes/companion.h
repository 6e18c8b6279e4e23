/* A long-lived program of the service's own, in a sandbox like any other. */
#pragma once

#include "base/error.h"
#include "runtimes/program.h"

struct companion;

struct companion_spec {
    const char *const *argv; /* NULL-ended; argv[0] is an absolute path. It starts in /workspace */
    const struct input_file *files;
    size_t file_count;
    int64_t memory_mb;  /* its limit */
    int64_t resting_mb; /* what it counts as in the memory budget, until companion_account() */
};

/* The service's own interpreter, as a sandbox sees it; NULL if it is not installed. */
const char *companion_python(void);

/* Its standard input and output are one stream socket; its standard error is discarded. */
int companion_start(const struct companion_spec *spec, struct companion **ret, struct error *err);
/* The service's end of that socket, non-blocking. What comes out of it is untrusted. */
int companion_fd(const struct companion *companion);
/* Makes the memory budget count what it uses now. */
void companion_account(struct companion *companion);
/* Kills it. NULL is fine. */
void companion_stop(struct companion *companion);
