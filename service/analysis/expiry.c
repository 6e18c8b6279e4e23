#include "analysis/expiry.h"

#include "base/clock.h"
#include "base/config.h"
#include "base/log.h"
#include "base/periodic_task.h"
#include "store/analyses.h"
#include "store/store.h"

/* A backlog is cleared in steps, with room for requests between them. */
enum { STEP_PAUSE_MS = 5, SWEEP_INTERVAL_MS = 10 * 60 * 1000 };

static int64_t expire_some(__attribute__((unused)) bool was_woken)
{
    struct error err;
    int deleted = analyses_expire(store_cutoff(config.retain_analyses_days), &err);
    if (deleted < 0)
        log_warning("cannot delete old analyses: %s", err.message);
    return deleted > 0 ? 0 : deadline_in_ms(SWEEP_INTERVAL_MS);
}

static struct periodic_task expiry = PERIODIC_TASK("analysis-expiry", expire_some, STEP_PAUSE_MS);

int expiry_start(struct error *err)
{
    return config.retain_analyses_days ? periodic_task_start(&expiry, err) : 0;
}

void expiry_stop(void)
{
    periodic_task_stop(&expiry);
}
