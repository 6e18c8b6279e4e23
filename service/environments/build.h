/* Runs one build on the calling thread, in a sandbox that has the host's network and can write to
 * one new directory. The server reads the build's output, and never the files that it leaves. */
#pragma once

#include "environments/version.h"

enum { MAX_BUILDS_AT_ONCE = 2, MAX_BUILDS_WAITING = 64 };

struct build_request {
    const char *name;
    const json_t *packages; /* Each has passed requirement_fault(). */
    int cancel_fd;          /* Writing to this eventfd makes the build fail soon afterwards. */
    /* This is called about once a second while the log grows. */
    void (*progress)(void *context, const char *log);
    void *context;
};

/* Always sets `*log`, which the caller frees. A failed build leaves no files behind. */
int build_run(const struct build_request *request, struct environment **ret, char **log,
              struct error *err);
/* Does the same with exactly the versions that another build has `installed`, in place of the
 * request's packages. It fails if the result has any other package or version. */
int build_pinned(const struct build_request *request, json_t *installed, struct environment **ret,
                 char **log, struct error *err);
