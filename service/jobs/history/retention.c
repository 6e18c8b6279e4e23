#include "jobs/history/retention.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/periodic_task.h"
#include "store/jobs.h"
#include "store/retention.h"
#include "store/store.h"

enum {
    AGE_CHECK_MS = 10 * 60 * 1000,
    REST_MS = 100,        /* Sweeps are at least this far apart. */
    RECORDS_PER_STEP = 64 /* A step is short, so that other commits are not kept waiting. */
};

static int64_t sweep_round(bool was_woken);

static struct periodic_task sweeper = PERIODIC_TASK("retention", sweep_round, REST_MS);
static bool is_measured;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, pin) pins;

static int64_t read_size(__attribute__((unused)) int series)
{
    return store_retained_size();
}

METRIC(stored_bytes, .name = "cordon_jobs_stored_bytes", .type = METRIC_GAUGE, .read = read_size,
       .help = "What the kept jobs and sessions count for against --retain-mb.");

/* The store calls this after every save, so it does nothing while the size is within the limit. */
static void sweep_if_too_large(void)
{
    if (store_retained_size() > config.retain_mb * MIB)
        periodic_task_wake(&sweeper);
}

void retention_pin(struct pin *pin)
{
    LOCK(&lock);
    LIST_INSERT_HEAD(&pins, pin, link);
}

void retention_unpin(struct pin *pin)
{
    {
        LOCK(&lock);
        LIST_REMOVE(pin, link);
    }
    sweep_if_too_large();
}

static bool is_pinned(int64_t number)
{
    LOCK(&lock);
    for (const struct pin *pin = LIST_FIRST(&pins); pin; pin = LIST_NEXT(pin, link))
        if (number >= pin->unread && number < pin->end)
            return true;
    return false;
}

static int64_t oldest_pinned_batch(void)
{
    LOCK(&lock);
    int64_t oldest = INT64_MAX;
    for (const struct pin *pin = LIST_FIRST(&pins); pin; pin = LIST_NEXT(pin, link))
        if (pin->end > pin->batch)
            oldest = MIN(oldest, pin->batch);
    return oldest;
}

struct sweep {
    int64_t cutoff;      /* What ended before this time is too old. */
    int64_t target_size; /* It is a little under the limit, so the next job starts no new sweep. */
    int64_t newest;      /* This job stays whatever its size, or its caller might never see it. */
    int64_t reached;     /* This is the last job that was looked at. */
};

static bool must_remove(const struct sweep *sweep, const struct ended_record *record, bool is_over)
{
    if (record->is_session)
        return is_over || record->ended_at < sweep->cutoff;
    return (record->ended_at < sweep->cutoff || (is_over && record->number < sweep->newest)) &&
           !is_pinned(record->number);
}

/* Returns 1 while there may be more to remove. */
static int sweep_step(struct sweep *sweep, struct error *err)
{
    struct ended_record records[RECORDS_PER_STEP];
    int found = store_oldest_records(sweep->reached, records, RECORDS_PER_STEP, err);
    if (found < 0)
        return found;

    int64_t excess = store_retained_size() - sweep->target_size;
    int seen = 0, chosen = 0;
    for (; seen < found && (excess > 0 || records[seen].age < sweep->cutoff); seen++) {
        struct ended_record record = records[seen];
        if (!record.is_session)
            sweep->reached = record.number;
        if (must_remove(sweep, &record, excess > 0)) {
            records[chosen++] = record;
            excess -= record.size;
        }
    }
    int r = chosen ? store_remove_records(records, (size_t)chosen, err) : 0;
    /* A batch's defaults can be most of its size, so they go before more jobs are chosen. */
    if (r >= 0)
        r = store_remove_empty_batches(
            MIN(MAX(sweep->cutoff, sweep->reached + 1), oldest_pinned_batch()), err);
    return r < 0 ? r : seen == RECORDS_PER_STEP;
}

static int sweep_once(struct error *err)
{
    int64_t limit = config.retain_mb * MIB;
    struct sweep sweep = {
        .cutoff = store_cutoff(config.retain_days),
        .target_size = store_retained_size() > limit ? limit - limit / 16 : limit,
    };
    int r = store_jobs_last_number(&sweep.newest, err);
    if (r < 0)
        return r;
    do
        r = sweep_step(&sweep, err);
    while (r > 0 && sweeper.is_running);
    return r;
}

static int64_t sweep_round(__attribute__((unused)) bool was_woken)
{
    struct error err;
    /* The size is measured here, because the start must not wait for a read of every row. */
    is_measured = is_measured || store_measure(&err) >= 0;
    if (!is_measured || sweep_once(&err) < 0)
        log_warning("cannot remove old jobs and sessions: %s", err.message);
    return deadline_in_ms(AGE_CHECK_MS);
}

int retention_start(struct error *err)
{
    is_measured = false;
    store_watch_size(sweep_if_too_large);
    return periodic_task_start(&sweeper, err);
}

void retention_stop(void)
{
    periodic_task_stop(&sweeper);
}
