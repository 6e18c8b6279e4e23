#include "jobs/history/records.h"

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "jobs/queue/scheduler.h"
#include "jobs/summary.h"
#include "store/queue.h"
#include "store/store.h"

enum { LATE_US = 1000000 };

static struct job_row row_of(const struct job *job, enum status status, int64_t updated_at,
                             json_t *summary)
{
    return (struct job_row){
        .number = job->number,
        .batch = job->batch,
        .created_at = job->created_at,
        .updated_at = updated_at,
        .owner = job->caller.owner,
        .status = status_names[status],
        .sha256 = job->sha256,
        .short_id = short_id_of(job->id),
        .verdict = json_text_member(json_member(summary, "analysis"), "action"),
        .session_id = json_string_value(job->session_id),
        .summary = summary,
    };
}

static json_t *options_of(const struct job *job)
{
    return json_of_submit_options(
        &(struct submit_options){job->caller, job->limits, job->async, job->is_bulk});
}

static struct job_row queued_row_of(const struct job *job)
{
    bool is_unheld = store_is_shared() && !job->lease;
    struct job_row row = row_of(job, STATUS_QUEUED, job->created_at,
                                is_unheld ? summary_of_unheld(job) : summary_now(job));
    /* The metadata is left out, because the request has it, and a batch's would otherwise be
     * written again for every job. Replicas need it, since they show the job from its row. */
    if (!store_is_shared())
        (void)json_object_set_new(row.summary, "metadata", json_object());
    row.request = job->body;
    row.callback_url = job->callback_url;
    row.callback_secret = job->callback_secret;
    row.options = job->batch ? NULL : options_of(job);
    return row;
}

static struct queue_change entry_of(const struct job *job, const struct claim *claim,
                                    struct queue_bound bound)
{
    return (struct queue_change){
        .step = QUEUE_ENTER,
        .lease = job->lease,
        .max_running = job->caller.max_running,
        .may_move = !job->host && (job->async || job->has_tools || claim->key),
        .is_bulk = job->is_bulk,
        .stop_on_failure = job->defaults && job->defaults->options.stop_on_failure,
        .memory = job->needs[RESOURCE_MEMORY],
        .descriptors = job->needs[RESOURCE_DESCRIPTORS],
        .environment = json_string_value(job->environment),
        .bound = bound,
    };
}

int records_save_submission(struct job *const *jobs, size_t count, const struct claim *claim,
                            struct queue_bound bound, struct error *err)
{
    const struct batch_defaults *defaults = jobs[0]->defaults;
    size_t row_count = jobs[0]->durable ? count : 0;
    if (!row_count && !defaults)
        return 0;

    auto_free struct job_row *rows = xcalloc(row_count, sizeof *rows);
    auto_free struct queue_change *changes =
        store_is_shared() && row_count ? xcalloc(row_count, sizeof *changes) : NULL;
    for (size_t i = 0; i < row_count; i++) {
        rows[i] = queued_row_of(jobs[i]);
        if (changes) {
            changes[i] = entry_of(jobs[i], claim, bound);
            rows[i].queue_change = &changes[i];
        }
    }
    if (claim->key) {
        rows[0].idempotency_key = claim->key;
        rows[0].fingerprint = claim->fingerprint;
    }
    json_auto_t *options = defaults ? json_of_submit_options(&defaults->options) : NULL;
    const struct batch_row batch = {jobs[0]->batch, options, defaults ? defaults->body : NULL};
    int r = store_jobs_save(rows, row_count, defaults ? &batch : NULL, err);
    for (size_t i = 0; i < row_count; i++) {
        json_decref(rows[i].summary);
        json_decref(rows[i].options);
    }
    if (r < 0 || !changes || changes->result == QUEUE_CHANGED)
        return r;
    return changes->result == QUEUE_FULL ? scheduler_refuse_as_full(err)
                                         : scheduler_refuse_at_ceiling(changes->max_running, err);
}

int records_save_start(struct job *job, int64_t started_at, struct error *err)
{
    json_auto_t *summary = NULL;
    {
        LOCK(&job->lock);
        summary = summary_at_start(job, started_at);
    }
    struct queue_change change = {QUEUE_START, job->lease, job->caller.max_running};
    struct job_row row = row_of(job, STATUS_RUNNING, started_at, summary);
    row.queue_change = job->lease ? &change : NULL;
    int r = store_jobs_save(&row, 1, NULL, err);
    if (r < 0 || change.result == QUEUE_CHANGED)
        return r;
    if (change.result == QUEUE_AT_CEILING)
        return scheduler_refuse_at_ceiling(change.max_running, err);
    job->is_fenced = true;
    return fail(err, ESTALE, "this replica no longer has the job");
}

/* Returns false if the job has ended. Otherwise its end now waits for end_getting_row(). */
static bool begin_getting_row(struct job *job, struct job_row *ret)
{
    LOCK(&job->lock);
    if (job->finished_at || job->is_elsewhere)
        return false;
    job->is_getting_row = job->may_have_row = true;
    *ret = row_of(job, STATUS_RUNNING, job_clock(), summary_now(job));
    ret->request = job->body;
    return true;
}

static void end_getting_row(struct job *job, bool has_row)
{
    LOCK(&job->lock);
    job->durable = has_row;
    job->is_getting_row = false;
    (void)pthread_cond_broadcast(&job->changed);
}

void records_save_running(struct job *const *jobs, size_t count)
{
    if (!count)
        return;
    auto_free struct job_row *rows = xcalloc(count, sizeof *rows);
    auto_free struct queue_change *changes = xcalloc(count, sizeof *changes);
    auto_free struct job **chosen = xcalloc(count, sizeof(struct job *));
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        if (!begin_getting_row(jobs[i], &rows[used]))
            continue;
        changes[used] = (struct queue_change){QUEUE_ENTER_STARTED, jobs[i]->lease};
        rows[used].queue_change = &changes[used];
        chosen[used++] = jobs[i];
    }
    struct error ignored;
    bool is_saved = used && store_jobs_save(rows, used, NULL, &ignored) >= 0;
    for (size_t i = 0; i < used; i++) {
        json_decref(rows[i].summary);
        end_getting_row(chosen[i], is_saved);
    }
}

int records_save_ends(struct job *const *jobs, size_t count, struct error *err)
{
    auto_free struct job_row *rows = xcalloc(count, sizeof *rows);
    auto_free struct queue_change *changes =
        store_is_shared() ? xcalloc(count, sizeof *changes) : NULL;
    for (size_t i = 0; i < count; i++) {
        const struct job *job = jobs[i];
        rows[i] = row_of(job, job->outcome.status, job->finished_at, job->summary);
        rows[i].request = job->durable ? NULL : job->body;
        rows[i].wall_us = job->outcome.usage.wall_us;
        rows[i].layout = job->layout;
        for (int artifact = 0; artifact < ARTIFACT_COUNT; artifact++)
            rows[i].artifacts[artifact] = buffer_bytes(&job->artifacts[artifact]);
        if (!changes)
            continue;
        /* An end that is stored late must not fall behind those who poll with `updated_after`. */
        if (job_clock() - job->finished_at > LATE_US)
            rows[i].updated_at = job_clock();
        changes[i] = (struct queue_change){QUEUE_END, job->lease,
                                           .fails_batch = !job_has_passed(job) &&
                                                          job->outcome.status != STATUS_CANCELLED};
        rows[i].queue_change = job->durable || job->may_have_row ? &changes[i] : NULL;
    }
    int r = store_jobs_save(rows, count, NULL, err);
    for (size_t i = 0; changes && i < count; i++) {
        jobs[i]->is_fenced = r >= 0 && changes[i].result == QUEUE_FENCED;
        jobs[i]->may_have_row |= r < 0;
    }
    return r;
}

static void copy_member(char *out, size_t size, const json_t *summary, const char *name)
{
    (void)snprintf(out, size, "%s", json_bytes(json_object_get(summary, name)).data);
}

void records_restore_identity(struct job *job, const json_t *summary)
{
    copy_member(job->id, sizeof job->id, summary, "id");
    copy_member(job->read_token, sizeof job->read_token, summary, "read_token");
    (void)parse_timestamp(json_bytes(json_object_get(summary, "created_at")).data,
                          &job->created_at);
    job->updated_at = job->created_at;
}

struct job *records_restore(int64_t number, struct stored_job *stored)
{
    struct job *job = job_allocate(number);
    records_restore_identity(job, stored->summary);
    copy_member(job->sha256, sizeof job->sha256, stored->summary, "sha256");
    (void)snprintf(job->caller.owner, sizeof job->caller.owner, "%s", stored->owner);
    job->batch = stored->batch;
    job->session_id = json_incref(json_member(stored->summary, "session_id"));
    job->metadata = json_incref(json_member(stored->summary, "metadata"));
    job->summary = TAKE(stored->summary);
    job->layout = TAKE(stored->layout);
    summary_read(job);
    job->state = JOB_FINISHING;
    return job;
}

int records_open(int64_t number, struct job **ret, struct error *err)
{
    /* The registry is asked first, because a job leaves it only after its end is stored. */
    struct job *job = registry_find(number);
    if (!job) {
        auto_stored_job struct stored_job stored = {0};
        int r = store_job_read(number, &stored, err);
        if (r < 0)
            return r;
        if (!stored.layout && !store_is_shared())
            return refuse(err, ERROR_NOT_FOUND, "the job is still being submitted");
        job = records_restore(number, &stored);
        job->ended = job->is_unloaded = job->layout != NULL;
        job->is_elsewhere = !job->ended;
        job->status = job->outcome.status;
    }
    *ret = job;
    return 0;
}
