/* Where the service is in its life. */
#pragma once

#include "base/error.h"

enum phase {
    PHASE_STARTING,
    PHASE_SERVING,
    PHASE_DRAINING, /* jobs refuse new work; what exists can still be read */
    PHASE_STOPPING, /* only public routes answer */
};

enum phase phase_now(void);
void phase_enter(enum phase next);

/* Waits out the start, so that a client that has found the port open need not retry.
 * ERROR_UNAVAILABLE if the layers below are not to be called. */
int phase_admit(struct error *err);
/* Refuses with ERROR_UNAVAILABLE and -ESHUTDOWN. From any layer, that pair promises that nothing of
 * the request was carried out, so that another replica may take it. */
int phase_refuse(struct error *err);
