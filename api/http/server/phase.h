/* Whether the service is starting, serving or stopping. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum phase {
    PHASE_STARTING,
    PHASE_SERVING,
    PHASE_DRAINING, /* New jobs are refused, but what exists can still be read. */
    PHASE_STOPPING, /* Only public routes answer, and those that another replica may take. */
};

enum phase phase_now(void);
void phase_enter(enum phase next);
/* Whether a drain has begun. Unlike a failed start, it leaves the layers below running. */
bool phase_has_drained(void);

/* Waits for the start to finish, so that a client which has found the port open need not retry.
 * It refuses if the layers below are not running. */
int phase_admit(struct error *err);
/* Refuses with ERROR_UNAVAILABLE and -ESHUTDOWN. From any layer, that pair promises that nothing of
 * the request was carried out, so that another replica may take it. */
int phase_refuse(struct error *err);
