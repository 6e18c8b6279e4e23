#include "api/http/server/phase.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/clock.h"

enum { MAX_START_WAIT_MS = 10000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static _Atomic enum phase current;
static atomic_bool has_drained;

enum phase phase_now(void)
{
    return current;
}

void phase_enter(enum phase next)
{
    LOCK(&mutex);
    has_drained = has_drained || next == PHASE_DRAINING;
    current = next;
    (void)pthread_cond_broadcast(&changed);
}

bool phase_has_drained(void)
{
    return has_drained;
}

static void await_start(void)
{
    int64_t deadline = deadline_in_ms(MAX_START_WAIT_MS);
    LOCK(&mutex);
    while (current == PHASE_STARTING && wait_until(&changed, &mutex, deadline))
        continue;
}

int phase_refuse(struct error *err)
{
    return as_failure(error_set(err, ERROR_UNAVAILABLE, ESHUTDOWN, NULL,
                                "The service is %s; try again shortly",
                                current <= PHASE_SERVING ? "starting" : "stopping"));
}

int phase_admit(struct error *err)
{
    if (current == PHASE_STARTING)
        await_start();
    enum phase phase = current;
    return phase == PHASE_STARTING || phase == PHASE_STOPPING ? phase_refuse(err) : 0;
}
