#include "jobs/history/retention.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/periodic_task.h"
#include "store/jobs.h"
#include "store/pins.h"
#include "store/retention.h"
#include "store/store.h"

enum {
    AGE_CHECK_MS = 10 * 60 * 1000,
    REST_MS = 100,        /* Sweeps are at least this far apart. */
    RECORDS_PER_STEP = 64 /* A step is short, so that other commits are not kept waiting. */
};

/* Replicas learn each other's writes and pins from the store, this often. A job's pin may not have
 * arrived there when it ends, so what has just ended is not removed to make room. */
enum { SHARE_MS = 1000, GRACE_US = 3 * 1000 * 1000 };

static int64_t sweep_round(bool was_woken);

static struct periodic_task sweeper = PERIODIC_TASK("retention", sweep_round, REST_MS);
static bool is_measured;
static int64_t next_age_check;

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
    {
        LOCK(&lock);
        LIST_INSERT_HEAD(&pins, pin, link);
    }
    if (store_is_shared())
        periodic_task_wake(&sweeper);
}

void retention_unpin(struct pin *pin)
{
    {
        LOCK(&lock);
        LIST_REMOVE(pin, link);
    }
    sweep_if_too_large();
}

/* The functions below keep pins in a buffer of struct pinned_range. */
static size_t count_ranges(const struct buffer *ranges)
{
    return ranges->size / sizeof(struct pinned_range);
}

static void add_own_pins(struct buffer *ranges)
{
    LOCK(&lock);
    for (const struct pin *pin = LIST_FIRST(&pins); pin; pin = LIST_NEXT(pin, link))
        buffer_add(ranges, &(struct pinned_range){pin->batch, pin->unread, pin->end},
                   sizeof(struct pinned_range));
}

/* Tells the other replicas this one's pins, and learns the size of all that they have stored. */
static int share(struct error *err)
{
    auto_buffer struct buffer own = {0};
    add_own_pins(&own);
    int r = store_measure(err);
    return r < 0 ? r : store_pins_publish((const void *)own.data, count_ranges(&own), err);
}

static bool is_pinned(const struct buffer *ranges, int64_t number)
{
    const struct pinned_range *range = (const void *)ranges->data;
    for (size_t i = 0; i < count_ranges(ranges); i++)
        if (number >= range[i].unread && number < range[i].end)
            return true;
    return false;
}

static int64_t oldest_pinned_batch(const struct buffer *ranges)
{
    const struct pinned_range *range = (const void *)ranges->data;
    int64_t oldest = INT64_MAX;
    for (size_t i = 0; i < count_ranges(ranges); i++)
        if (range[i].end > range[i].batch)
            oldest = MIN(oldest, range[i].batch);
    return oldest;
}

struct sweep {
    int64_t cutoff;      /* What ended before this time is too old. */
    int64_t target_size; /* It is a little under the limit, so the next job starts no new sweep. */
    int64_t newest;      /* This job stays whatever its size, or its caller might never see it. */
    int64_t grace_start; /* What ended after this time is left for a later sweep. */
    int64_t reached;     /* This is the last job that was looked at. */
};

static bool must_remove(const struct sweep *sweep, const struct ended_record *record, bool is_over,
                        const struct buffer *pinned)
{
    if (record->is_session)
        return is_over || record->ended_at < sweep->cutoff;
    return (record->ended_at < sweep->cutoff || (is_over && record->number < sweep->newest)) &&
           !is_pinned(pinned, record->number);
}

/* Returns 1 while there may be more to remove. */
static int sweep_step(struct sweep *sweep, struct error *err)
{
    struct ended_record records[RECORDS_PER_STEP];
    int found = store_oldest_records(sweep->reached, records, RECORDS_PER_STEP, err);
    /* The size is read after the records. If another replica removes them meanwhile, this one then
     * chooses too few or the same, and never too many. */
    int r = found >= 0 && store_is_shared() ? share(err) : found;
    auto_buffer struct buffer pinned = {0};
    if (r >= 0 && store_is_shared())
        r = store_pins_of_others(&pinned, err);
    if (r < 0)
        return r;
    add_own_pins(&pinned);

    int64_t excess = store_retained_size() - sweep->target_size;
    int seen = 0, chosen = 0;
    for (; seen < found && (excess > 0 || records[seen].age < sweep->cutoff); seen++) {
        struct ended_record record = records[seen];
        if (!record.is_session)
            sweep->reached = record.number;
        if (!must_remove(sweep, &record, excess > 0, &pinned))
            continue;
        excess -= record.size;
        if (record.ended_at > sweep->grace_start)
            sweep->target_size += record.size; /* Nothing newer goes in its place. */
        else
            records[chosen++] = record;
    }
    r = chosen ? store_remove_records(records, (size_t)chosen, err) : 0;
    /* A batch's defaults can be most of its size, so they go before more jobs are chosen. */
    int64_t passed = MIN(MAX(sweep->cutoff, sweep->reached + 1), sweep->grace_start);
    if (r >= 0)
        r = store_remove_empty_batches(MIN(passed, oldest_pinned_batch(&pinned)), err);
    return r < 0 ? r : seen == RECORDS_PER_STEP;
}

static int sweep_once(struct error *err)
{
    int64_t limit = config.retain_mb * MIB;
    struct sweep sweep = {
        .cutoff = store_cutoff(config.retain_days),
        .target_size = store_retained_size() > limit ? limit - limit / 16 : limit,
        .grace_start = store_is_shared() ? wall_us() - GRACE_US : NEVER,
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
    int r = 0;
    if (store_is_shared())
        r = share(&err);
    else if (!is_measured)
        r = store_measure(&err);
    is_measured = r >= 0;
    bool checks_age = now_us() >= next_age_check;
    if (r >= 0 && (store_retained_size() > config.retain_mb * MIB || checks_age))
        r = sweep_once(&err);
    /* The store has already said so if the database is away. */
    if (r == -ENOTCONN)
        return deadline_in_ms(SHARE_MS);
    if (r < 0)
        log_warning("cannot remove old jobs and sessions: %s", err.message);
    if (checks_age)
        next_age_check = deadline_in_ms(AGE_CHECK_MS);
    return store_is_shared() ? deadline_in_ms(SHARE_MS) : next_age_check;
}

int retention_start(struct error *err)
{
    is_measured = false;
    next_age_check = 0;
    store_watch_size(sweep_if_too_large);
    return periodic_task_start(&sweeper, err);
}

void retention_stop(void)
{
    periodic_task_stop(&sweeper);
}
