#include "jobs/ending.h"

#include <sys/param.h>

#include "analysis/analysis.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "jobs/crew.h"
#include "jobs/products.h"
#include "jobs/records.h"
#include "jobs/registry.h"
#include "jobs/scheduler.h"
#include "jobs/summary.h"

enum { MOST_PER_COMMIT = 256, FIRST_RETRY_MS = 250, SLOWEST_RETRY_MS = 4000 };

METRIC(ended_jobs, .name = "cordon_jobs_total", .help = "Jobs that have ended, by status.",
       .type = METRIC_COUNTER, .label = "status", .values = &status_names[STATUS_SUCCEEDED]);
METRIC(unstored_jobs, .name = "cordon_jobs_unstored", .type = METRIC_GAUGE,
       .help = "Ended jobs that wait in memory until the store can be written.");

/* Jobs that one task of the crew works off. */
struct backlog {
    struct job_list jobs;
    bool tended;
    void (*tend)(void *);
};

static void finish_deferred(void *nothing);
static void retry_unstored(void *nothing);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t stop_requested = PTHREAD_COND_INITIALIZER;
static bool stopping;
static struct backlog deferred = {TAILQ_HEAD_INITIALIZER(deferred.jobs), .tend = finish_deferred};
static struct backlog unstored = {TAILQ_HEAD_INITIALIZER(unstored.jobs), .tend = retry_unstored};

static void backlog_add(struct backlog *backlog, struct job *job)
{
    LOCK(&lock);
    TAILQ_INSERT_TAIL(&backlog->jobs, job, in_line);
    if (!backlog->tended)
        crew_assign(backlog->tend, NULL);
    backlog->tended = true;
}

/* Once this has returned 0, the backlog needs a new task. */
static size_t backlog_take(struct backlog *backlog, struct job **jobs, size_t most)
{
    LOCK(&lock);
    size_t count = 0;
    for (; count < most && (jobs[count] = TAILQ_FIRST(&backlog->jobs)); count++)
        TAILQ_REMOVE(&backlog->jobs, jobs[count], in_line);
    backlog->tended = count > 0;
    return count;
}

static void conclude(struct job *job)
{
    json_t *verdict = NULL;
    {
        LOCK(&job->lock);
        job->finished_at = wall_us();
        job->summary = summary_at_end(job);
        job->layout = products_layout(job);
        verdict = job->verdict;
    }
    products_pack(job);
    if (verdict && json_array_size(job->outcome.denials))
        analysis_note_denials(verdict, job->outcome.denials);
}

static void show_end(struct job *job, bool stored)
{
    LOCK(&job->lock);
    job->ended = true;
    job->unstored = !stored;
    job->status = job->outcome.status;
    job->updated_at = job->finished_at;
    outcome_free(&job->so_far);
    if (stored) {
        buffer_free(&job->products[PRODUCT_ATTACHED]);
        products_count(job);
    }
    job_announce(job);
}

/* Its outcome counts as a body does, so that new work is refused before such jobs fill memory. */
static void keep_unstored(struct job *job)
{
    int64_t bytes = products_size(job);
    budget_take(&body_budget, bytes);
    {
        LOCK(&job->lock);
        job->held_bytes += bytes;
    }
    metric_add(&unstored_jobs, 0, 1);
    show_end(job, false);
    backlog_add(&unstored, job);
}

static void retire(struct job *job)
{
    job_return_request(job);
    show_end(job, true);
    registry_remove(job);
}

static void store_and_show(struct job *const *jobs, size_t count)
{
    struct error err;
    bool stored = records_save_ends(jobs, count, &err) >= 0;
    if (!stored)
        log_error("cannot store the end of %s yet: %s", jobs[0]->id, err.message);

    for (size_t i = 0; i < count; i++) {
        struct job *job = jobs[i];
        metric_add(&ended_jobs, (int)job->outcome.status - STATUS_SUCCEEDED, 1);
        if (job->host)
            job->host->job_ended(job->host);
        if (job->lane)
            scheduler_leave(job);
        if (stored)
            retire(job);
        else
            keep_unstored(job);
    }
}

static void finish_together(struct job *const *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        conclude(jobs[i]);
    store_and_show(jobs, count);
}

void ending_adopt(struct job *const *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        registry_add(jobs[i]);
        job_release(jobs[i]);
    }
    if (count)
        store_and_show(jobs, count);
}

void ending_finish(struct job *job)
{
    finish_together(&job, 1);
}

static void finish_deferred(__attribute__((unused)) void *nothing)
{
    struct job *jobs[MOST_PER_COMMIT];
    for (size_t count; (count = backlog_take(&deferred, jobs, MOST_PER_COMMIT));)
        finish_together(jobs, count);
}

void ending_defer(struct job *job)
{
    backlog_add(&deferred, job);
}

/* False once the service is stopping. */
static bool pause_before_retry(int64_t ms)
{
    LOCK(&lock);
    int64_t deadline = deadline_in_ms(ms);
    while (!stopping && wait_until(&stop_requested, &lock, deadline)) {
    }
    return !stopping;
}

static void retry_unstored(__attribute__((unused)) void *nothing)
{
    int64_t pause_ms = FIRST_RETRY_MS;
    for (struct job *job; backlog_take(&unstored, &job, 1);) {
        bool will_retry = pause_before_retry(pause_ms);
        struct error err;
        if (records_save_ends(&job, 1, &err) >= 0) {
            pause_ms = 0;
            metric_add(&unstored_jobs, 0, -1);
            retire(job);
        } else if (will_retry) {
            /* To the back, so that one too large for the room that is left holds up no other. */
            pause_ms = MIN(MAX(2 * pause_ms, FIRST_RETRY_MS), SLOWEST_RETRY_MS);
            backlog_add(&unstored, job);
        } else {
            log_error("the end of %s is lost: %s", job->id, err.message);
        }
    }
}

void ending_start(void)
{
    LOCK(&lock);
    stopping = false;
}

void ending_stop(void)
{
    LOCK(&lock);
    stopping = true;
    (void)pthread_cond_broadcast(&stop_requested);
}
