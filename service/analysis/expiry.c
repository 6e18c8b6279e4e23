#include "analysis/expiry.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/log.h"
#include "base/thread.h"
#include "store/analyses.h"

#define DAY_US (INT64_C(86400) * 1000 * 1000)

/* A backlog is cleared in steps, with room for requests between them. */
enum { STEP_PAUSE_MS = 5, SWEEP_INTERVAL_MS = 10 * 60 * 1000 };

static pthread_t thread;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t stopped = PTHREAD_COND_INITIALIZER;
static bool is_running;

/* False when it is time to stop. */
static bool rest(int64_t ms)
{
    LOCK(&mutex);
    int64_t deadline = deadline_in_ms(ms);
    while (is_running && wait_until(&stopped, &mutex, deadline)) {
    }
    return is_running;
}

static void *expire_analyses(__attribute__((unused)) void *argument)
{
    int deleted = 0;
    do {
        struct error err;
        deleted = analyses_expire(wall_us() - config.retain_analyses_days * DAY_US, &err);
        if (deleted < 0)
            log_warning("cannot delete old analyses: %s", err.message);
    } while (rest(deleted > 0 ? STEP_PAUSE_MS : SWEEP_INTERVAL_MS));
    return NULL;
}

int expiry_start(struct error *err)
{
    if (!config.retain_analyses_days)
        return 0;
    LOCK(&mutex);
    int r = thread_start("analysis-expiry", expire_analyses, NULL, &thread, err);
    is_running = r >= 0;
    return r;
}

void expiry_stop(void)
{
    {
        LOCK(&mutex);
        if (!is_running)
            return;
        is_running = false;
        (void)pthread_cond_signal(&stopped);
    }
    (void)pthread_join(thread, NULL);
}
