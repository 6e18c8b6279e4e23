/* A `cordon serve` for one `cordon mcp` alone: on a free loopback port, with a random key, and with
 * a data directory that no other server uses. It ends with this process, however that ends. */
#pragma once

#include <sys/types.h>

#include "api/compat/mcp/stdio/upstream.h"
#include "base/error.h"

struct own_service {
    pid_t pid;       /* It is 0 unless the service was started. */
    int log_fd;      /* This pipe has its output, and ends when it does. */
    int lifeline_fd; /* Closing this kills the service. */
    int lock_fd;     /* This holds the lock on its data directory. */
};

#define OWN_SERVICE_INIT                               \
    {                                                  \
        .log_fd = -1, .lifeline_fd = -1, .lock_fd = -1 \
    }

/* Call this before there are threads. It returns once the service listens, having pointed
 * `upstream` at it. */
int own_service_start(struct own_service *service, struct upstream *upstream, struct error *err);
/* Copies a piece of its log to standard error, and appends it to `copy` unless that is NULL. Blocks
 * until there is one. Returns false once it has ended. */
bool own_service_relay_log(const struct own_service *service, struct buffer *copy);
/* Does nothing if the service never started. */
void own_service_stop(struct own_service *service);
