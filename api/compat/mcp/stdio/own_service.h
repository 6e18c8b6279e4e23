/* A `cordon serve` for one `cordon mcp` alone: on a free loopback port, with a random key, and with
 * a data directory that no other server uses. It ends with this process, however that ends. */
#pragma once

#include <sys/types.h>

#include "api/compat/mcp/stdio/upstream.h"
#include "base/error.h"

struct own_service {
    pid_t pid;       /* 0 unless it was started */
    int log_fd;      /* what it prints; the end of the file is its end */
    int lifeline_fd; /* closing it kills the service */
    int lock_fd;     /* the claim on its data directory */
};

#define OWN_SERVICE_INIT                               \
    {                                                  \
        .log_fd = -1, .lifeline_fd = -1, .lock_fd = -1 \
    }

/* Before there are threads. Returns once it serves, having pointed `upstream` at it. */
int own_service_start(struct own_service *service, struct upstream *upstream, struct error *err);
/* Copies a piece of its log to standard error, and appends it to `copy` unless that is NULL. Blocks
 * until there is one. False once it has ended. */
bool own_service_relay_log(const struct own_service *service, struct buffer *copy);
/* Fine if it never started. */
void own_service_stop(struct own_service *service);
