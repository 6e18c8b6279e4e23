#include "jobs/history/records.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "jobs/summary.h"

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
    struct job_row row = row_of(job, STATUS_QUEUED, job->created_at, summary_now(job));
    /* The metadata is left out, because the request has it, and a batch's would otherwise be
     * written again for every job. */
    (void)json_object_set_new(row.summary, "metadata", json_object());
    row.request = job->body;
    row.callback_url = job->callback_url;
    row.callback_secret = job->callback_secret;
    row.options = job->batch ? NULL : options_of(job);
    return row;
}

int records_save_submission(struct job *const *jobs, size_t count, const struct claim *claim,
                            struct error *err)
{
    const struct batch_defaults *defaults = jobs[0]->defaults;
    size_t row_count = jobs[0]->durable ? count : 0;
    if (!row_count && !defaults)
        return 0;

    auto_free struct job_row *rows = xcalloc(row_count, sizeof *rows);
    for (size_t i = 0; i < row_count; i++)
        rows[i] = queued_row_of(jobs[i]);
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
    return r;
}

int records_save_start(struct job *job, int64_t started_at, struct error *err)
{
    json_auto_t *summary = NULL;
    {
        LOCK(&job->lock);
        summary = summary_at_start(job, started_at);
    }
    const struct job_row row = row_of(job, STATUS_RUNNING, started_at, summary);
    return store_jobs_save(&row, 1, NULL, err);
}

int records_save_ends(struct job *const *jobs, size_t count, struct error *err)
{
    auto_free struct job_row *rows = xcalloc(count, sizeof *rows);
    for (size_t i = 0; i < count; i++) {
        const struct job *job = jobs[i];
        rows[i] = row_of(job, job->outcome.status, job->finished_at, job->summary);
        rows[i].request = job->durable ? NULL : job->body;
        rows[i].wall_us = job->outcome.usage.wall_us;
        rows[i].layout = job->layout;
        for (int artifact = 0; artifact < ARTIFACT_COUNT; artifact++)
            rows[i].artifacts[artifact] = buffer_bytes(&job->artifacts[artifact]);
    }
    return store_jobs_save(rows, count, NULL, err);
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
        if (!stored.layout)
            return refuse(err, ERROR_NOT_FOUND, "the job is still being submitted");
        job = records_restore(number, &stored);
        job->ended = job->is_unloaded = true;
    }
    *ret = job;
    return 0;
}
