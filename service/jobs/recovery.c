/* At a start, the store may hold jobs that the last server left unfinished. Those that never began
 * are queued again. The others are ended, because a program must not run twice. */
#include "jobs/recovery.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/log.h"
#include "jobs/history/records.h"
#include "jobs/history/restore.h"
#include "jobs/lifecycle.h"

/* The unfinished jobs of one submission, as they are read. */
struct stored_submission {
    int64_t batch;                   /* or 0 */
    struct batch_defaults *defaults; /* NULL for a single job, or if they cannot be read */
    struct error fault;              /* why they cannot be read */
    bool has_failure;
    struct job **queued;
    size_t queued_count;
};

struct recovery {
    struct stored_submission current;
    struct job **abandoned;
    size_t abandoned_count, queued_count;
};

/* Makes an ended job from its row alone, since its request may no longer be valid. */
static void abandon(struct recovery *recovery, int64_t number, struct stored_job *stored,
                    enum status status, const char *why)
{
    const struct batch_defaults *defaults = recovery->current.defaults;
    struct job *job = records_restore(number, stored);
    outcome_fail(&job->outcome, status, "%s", why);
    restore_as_ended(job, defaults ? defaults->body : NULL);
    recovery->abandoned[recovery->abandoned_count++] = job;
    recovery->current.has_failure = true;
}

static int recreate(struct stored_submission *left, int64_t number, const struct stored_job *stored,
                    struct error *err)
{
    if (left->batch && !left->defaults)
        return fail(err, 0, "%s", left->fault.message);
    int r =
        restore_as_queued(number, stored, left->defaults, &left->queued[left->queued_count], err);
    left->queued_count += r >= 0;
    return r;
}

static int begin_batch(struct stored_submission *left, struct error *err)
{
    int r = store_batch_has_failure(left->batch, &left->has_failure, err);
    return r < 0 ? r : restore_defaults(left->batch, &left->defaults, err);
}

static void queue_current(struct recovery *recovery)
{
    struct stored_submission *left = &recovery->current;
    if (left->queued_count)
        lifecycle_readmit(left->queued, left->queued_count);
    for (size_t i = 0; i < left->queued_count; i++)
        job_release(left->queued[i]);
    batch_defaults_release(left->defaults);
    recovery->queued_count += left->queued_count;
    *left = (struct stored_submission){.queued = left->queued};
}

static void begin_submission(struct recovery *recovery, int64_t batch)
{
    if (batch && batch == recovery->current.batch)
        return;
    queue_current(recovery);
    recovery->current.batch = batch;
    if (batch && begin_batch(&recovery->current, &recovery->current.fault) < 0)
        log_error("cannot take up a batch again: %s", recovery->current.fault.message);
}

static int recover_job(struct recovery *recovery, int64_t number, struct error *err)
{
    auto_stored_job struct stored_job stored = {0};
    int r = store_job_read(number, &stored, err);
    if (r < 0)
        return r;
    begin_submission(recovery, stored.batch);

    struct stored_submission *left = &recovery->current;
    struct error refusal;
    if (json_member(stored.summary, "started_at")) {
        abandon(recovery, number, &stored, STATUS_INTERRUPTED,
                "The service stopped while the program ran. It is not run again.");
    } else if (json_member(stored.summary, "session_id")) {
        abandon(recovery, number, &stored, STATUS_INTERRUPTED,
                "The service stopped before this call started, and its session ended with it.");
    } else if (left->has_failure && left->defaults && left->defaults->options.stop_on_failure) {
        abandon(recovery, number, &stored, STATUS_CANCELLED, NOT_RUN_AFTER_FAILURE);
    } else if (recreate(left, number, &stored, &refusal) < 0) {
        error_add_context(&refusal, "The service was restarted, and can no longer run this job");
        abandon(recovery, number, &stored, STATUS_INTERRUPTED, refusal.message);
    }
    return 0;
}

int recovery_run(struct error *err)
{
    auto_free int64_t *numbers = NULL;
    size_t count = 0;
    int r = store_jobs_unfinished(&numbers, &count, err);
    if (r < 0 || !count)
        return r;

    auto_free struct job **queued = xcalloc(count, sizeof(struct job *));
    auto_free struct job **abandoned = xcalloc(count, sizeof(struct job *));
    struct recovery recovery = {.current.queued = queued, .abandoned = abandoned};
    for (size_t i = 0; i < count && r >= 0; i++)
        r = recover_job(&recovery, numbers[i], err);
    queue_current(&recovery);
    lifecycle_abandon(abandoned, recovery.abandoned_count);
    log_info("of the last server's unfinished jobs, %zu are queued again and %zu have been ended",
             recovery.queued_count, recovery.abandoned_count);
    return r;
}
