#include "jobs/shared/upkeep.h"

#include <stdlib.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/periodic_task.h"
#include "jobs/history/records.h"
#include "jobs/history/restore.h"
#include "nodes/nodes.h"
#include "store/notifications.h"
#include "store/store.h"

enum { UPKEEP_MS = 2000, LOCKED_RETRY_MS = 50, MAX_JOBS_PER_COMMIT = 64 };
/* A job that no live replica can run waits this many leases for one that can, which may only be
 * restarting. */
enum { STRANDED_LEASES = 4 };
enum { ROW_AFTER_US = 1000000, ROW_CHECK_MS = 250 };

static int64_t keep_up(bool was_woken);
static int64_t give_rows(bool was_woken);
static struct periodic_task keeper = PERIODIC_TASK("job-upkeep", keep_up, 0);
static struct periodic_task row_giver = PERIODIC_TASK("job-rows", give_rows, 0);

static const struct upkeep_hooks *lifecycle;
static pthread_rwlock_t intakes = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
static _Atomic bool is_in_doubt;

void upkeep_wake(void)
{
    periodic_task_wake(&keeper);
}

/* What this replica holds */

struct intake upkeep_begin_intake(void)
{
    (void)pthread_rwlock_rdlock(&intakes);
    return (struct intake){.is_open = true};
}

void upkeep_end_intake(struct intake *intake)
{
    if (!intake->is_open)
        return;
    if (intake->has_failed)
        is_in_doubt = true;
    (void)pthread_rwlock_unlock(&intakes);
}

void upkeep_release(const struct queue_release *jobs, size_t count)
{
    struct error ignored;
    if (store_queue_release(jobs, count, &ignored) < 0)
        is_in_doubt = true;
    else
        upkeep_wake();
}

static int release_unknown(int64_t lease, struct error *err)
{
    auto_buffer struct buffer held = {0}, unknown = {0};
    (void)pthread_rwlock_wrlock(&intakes);
    is_in_doubt = false;
    int r = store_queue_held(lease, false, &held, err);
    const int64_t *numbers = (void *)held.data;
    for (size_t i = 0; i < held.size / sizeof *numbers; i++) {
        auto_job struct job *job = registry_find(numbers[i]);
        const struct queue_release release = {numbers[i], lease};
        if (!job)
            buffer_add(&unknown, &release, sizeof release);
    }
    if (unknown.size)
        upkeep_release((void *)unknown.data, unknown.size / sizeof(struct queue_release));
    if (r < 0)
        is_in_doubt = true;
    (void)pthread_rwlock_unlock(&intakes);
    return r;
}

static int stop_cancelled(int64_t lease, struct error *err)
{
    auto_buffer struct buffer cancelled = {0};
    int r = store_queue_held(lease, true, &cancelled, err);
    const int64_t *numbers = (void *)cancelled.data;
    for (size_t i = 0; i < cancelled.size / sizeof *numbers; i++) {
        auto_job struct job *job = registry_find(numbers[i]);
        if (job)
            lifecycle->cancel(job);
    }
    return r;
}

/* Ending the jobs that no replica runs */

static void set_outcome(struct outcome *outcome, const struct job_to_end *marked, bool has_started)
{
    if (marked->ending == ENDING_CANCELLED)
        outcome_fail(outcome, STATUS_CANCELLED, "It was cancelled before the program started.");
    else if (marked->ending == ENDING_AFTER_FAILURE)
        outcome_fail(outcome, STATUS_CANCELLED, NOT_RUN_AFTER_FAILURE);
    else if (marked->ending == ENDING_REFUSED)
        outcome_fail(outcome, STATUS_INTERRUPTED, "No replica can run this job: %s",
                     marked->refusal);
    else
        outcome_fail(outcome, STATUS_INTERRUPTED, "Its replica was lost %s",
                     has_started ? "while the program ran. It is not run again."
                                 : "before the program started.");
}

struct last_batch {
    int64_t number;
    json_t *defaults;
};

static int make_ended(const struct job_to_end *marked, struct last_batch *batch, struct job **ret,
                      struct error *err)
{
    auto_stored_job struct stored_job stored = {0};
    int r = store_job_read(marked->number, &stored, err);
    if (r < 0)
        return r;
    if (stored.batch != batch->number) {
        json_decref(TAKE(batch->defaults));
        batch->number = stored.batch;
        /* Damaged defaults must not keep a job from ending. */
        r = stored.batch ? store_batch_read_redacted_defaults(stored.batch, &batch->defaults, err)
                         : 0;
        if (r < 0 && err->kind == ERROR_UNAVAILABLE)
            return r;
    }
    struct job *job = records_restore(marked->number, &stored);
    set_outcome(&job->outcome, marked, json_member(job->summary, "started_at"));
    restore_as_ended(job, batch->defaults);
    *ret = job;
    return 0;
}

/* Returns how many it ended. */
static int end_marked(int64_t lease, struct error *err)
{
    struct job_to_end marked[MAX_JOBS_PER_COMMIT];
    struct job *jobs[MAX_JOBS_PER_COMMIT] = {0};
    struct last_batch batch = {0};
    int count = store_queue_claim_endings(lease, marked, MAX_JOBS_PER_COMMIT, err), r = count;
    for (int i = 0; i < count && r >= 0; i++)
        if ((r = make_ended(&marked[i], &batch, &jobs[i], err)) >= 0)
            jobs[i]->lease = lease;
    if (r >= 0 && count)
        r = lifecycle->end_unheld(jobs, (size_t)count, err);
    for (int i = 0; i < count; i++) {
        free(marked[i].refusal);
        job_release(jobs[i]);
    }
    json_decref(batch.defaults);
    if (r < 0)
        is_in_doubt = true;
    return r < 0 ? r : count;
}

static int read_state(struct queue_state *ret, struct error *err)
{
    int64_t asked_at = wall_us();
    int r = store_queue_state(ret, err);
    if (r >= 0)
        job_clock_adjust(asked_at, ret->clock, wall_us());
    return r;
}

static int64_t keep_up(__attribute__((unused)) bool was_woken)
{
    if (nodes_lease_state() != LEASE_HELD)
        return deadline_in_ms(UPKEEP_MS);
    int64_t lease = nodes_lease().id;
    struct queue_state state = {0};
    struct error err;
    int r = read_state(&state, &err);
    if (r >= 0 && is_in_doubt)
        r = release_unknown(lease, &err);
    if (r >= 0)
        r = stop_cancelled(lease, &err);
    if (r >= 0 && state.has_refusals)
        r = store_queue_mark_stranded(STRANDED_LEASES * config.lease_ms, &err);
    if (r >= 0 && (state.has_refusals || state.has_endings) && (r = end_marked(lease, &err)) > 0)
        return 0;
    if (r < 0 && err.kind != ERROR_UNAVAILABLE)
        log_error("cannot keep up the shared queue: %s", err.message);
    /* Marked jobs are passed over while another transaction has their rows. */
    return deadline_in_ms(r == 0 && state.has_endings ? LOCKED_RETRY_MS : UPKEEP_MS);
}

/* A synchronous job that runs for long gets a row, so that every replica lists it, and so that it
 * becomes `interrupted` if this one is lost. */

static bool may_need_row(const struct job *job, const void *started_before)
{
    return job->status == STATUS_RUNNING && !job->durable &&
           job->updated_at < *(const int64_t *)started_before;
}

static int64_t give_rows(__attribute__((unused)) bool was_woken)
{
    struct job *jobs[MAX_JOBS_PER_COMMIT];
    int64_t started_before = job_clock() - ROW_AFTER_US;
    size_t count = nodes_lease_state() == LEASE_HELD
                       ? registry_select(may_need_row, &started_before, jobs, MAX_JOBS_PER_COMMIT)
                       : 0;
    records_save_running(jobs, count);
    for (size_t i = 0; i < count; i++)
        job_release(jobs[i]);
    return deadline_in_ms(ROW_CHECK_MS);
}

/* Leases */

static int clean_up(struct error *err)
{
    int count = store_queue_release_ended_leases(err);
    if (count > 0)
        log_info("%d unfinished jobs of lost replicas are queued again or ended", count);
    upkeep_wake(); /* Even a replica that had no job may have been the last that could run one. */
    return count;
}

static void on_lease_held(void)
{
    upkeep_wake();
    lifecycle->resume();
}

static int64_t count_running(void)
{
    return (int64_t)registry_count_jobs(&(struct caller){.role = ROLE_ADMIN}, STATUS_RUNNING);
}

static struct lease_holder holder = {
    .on_lease_held = on_lease_held, .clean_up = clean_up, .count_running = count_running};

static void on_cancel(const char *lease)
{
    if (!lease || strtoll(lease, NULL, 10) == nodes_lease().id)
        upkeep_wake();
}

static struct subscription subscription = {CANCEL_TOPIC, on_cancel};

int upkeep_start(const struct upkeep_hooks *hooks, struct error *err)
{
    lifecycle = hooks;
    holder.on_lease_ended = hooks->lose_lease;
    nodes_add_holder(&holder);
    if (!store_is_shared())
        return 0;
    notifications_subscribe(&subscription);
    struct queue_state state;
    int r = read_state(&state, err); /* It sets the clock before the first job. */
    if (r >= 0)
        r = periodic_task_start(&keeper, err);
    return r < 0 ? r : periodic_task_start(&row_giver, err);
}

void upkeep_stop(void)
{
    nodes_remove_holder(&holder);
    notifications_unsubscribe(&subscription);
    periodic_task_stop(&row_giver);
    periodic_task_stop(&keeper);
}
