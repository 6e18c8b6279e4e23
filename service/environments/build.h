/* One build, on the calling thread: a sandbox that has the host's network and can write one new
 * directory. Of what it leaves, the server reads only its output. */
#pragma once

#include "environments/version.h"

struct build_order {
    const char *name;
    const json_t *packages; /* validated */
    int cancel_fd;          /* an eventfd; the build fails soon after it is written */
    /* Called about once a second while the log grows. */
    void (*progress)(void *context, const char *log);
    void *context;
};

/* Sets `*log`, to free(), whatever the result. A failure leaves no file. */
int build_run(const struct build_order *order, struct environment **ret, char **log,
              struct error *err);
