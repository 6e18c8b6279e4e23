/* From what happened to a process to the status, exit code and error of its outcome. */
#pragma once

#include "base/limits.h"
#include "runtimes/outcome.h"

/* Why the service stopped it. */
enum stop_reason { STOP_NONE, STOP_WALL_TIME, STOP_CPU_TIME, STOP_MEMORY, STOP_CANCELLED };

struct ending {
    enum stop_reason reason;
    int exit_code, signal; /* one of them is 0 */
    json_t *exception;     /* the uncaught one, or NULL; borrowed */
};

void ending_describe(const struct ending *ending, const struct limits *limits,
                     struct outcome *outcome);
