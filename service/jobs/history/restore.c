#include "jobs/history/restore.h"

#include "base/budget.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "jobs/history/records.h"
#include "jobs/summary.h"
#include "schema/fields.h"

/* The summary of a queued job leaves out its metadata, and that of an unfinished one does not tell
 * whether it is graded. So those come from the request. */
static void restore_from_request(struct job *job, json_t *defaults)
{
    json_auto_t *own = NULL;
    struct error ignored;
    if (store_job_read_redacted_request(job->number, &own, &ignored) < 0)
        return;
    json_auto_t *body = defaults ? merge_bodies(defaults, own) : json_incref(own);
    job->is_graded = json_member(body, "expected_output") != NULL;
    if (field_metadata((struct fields){body}, &job->metadata, &ignored) >= 0 && job->metadata)
        (void)json_object_set(job->summary, "metadata", job->metadata);
}

void restore_as_ended(struct job *job, json_t *defaults)
{
    job->durable = true;
    job->request_users = 1;
    job->finished_at = job_clock();
    job->layout = json_object();
    restore_from_request(job, defaults);
    summary_abandon(job);
}

/* Bodies that were admitted count again, whether they fit or not. */
static int64_t take_budget_for(const json_t *body)
{
    int64_t bytes = (int64_t)json_dumpb(body, NULL, 0, JSON_COMPACT);
    budget_take(&body_budget, bytes);
    return bytes;
}

static int recreate_single(int64_t number, json_t *body, json_t *stored_options, struct job **ret,
                           struct error *err)
{
    struct submit_options options;
    if (!submit_options_parse(stored_options, &options))
        return fail(err, 0, "its record is damaged");
    struct job_request *request = NULL;
    int r =
        job_request_parse(body, REQUEST_EXECUTE, &options.caller, &options.limits, &request, err);
    if (r < 0)
        return r;
    *ret = job_create(number, request);
    (*ret)->is_bulk = options.is_bulk;
    return 0;
}

int restore_as_queued(int64_t number, const struct stored_job *stored,
                      struct batch_defaults *defaults, struct job **ret, struct error *err)
{
    json_auto_t *body = NULL;
    struct job *job = NULL;
    int r = store_job_read_request(number, &body, err);
    if (r >= 0)
        r = defaults ? job_create_in_batch(number, body, defaults, &job, err)
                     : recreate_single(number, body, stored->options, &job, err);
    if (r < 0)
        return r;
    records_restore_identity(job, stored->summary);
    job->async = true; /* Whoever waited for it has gone. */
    job->durable = true;
    job->held_bytes = take_budget_for(body);
    *ret = job;
    return 0;
}

int restore_defaults(int64_t batch, struct batch_defaults **ret, struct error *err)
{
    json_auto_t *stored_options = NULL;
    json_auto_t *body = NULL;
    struct submit_options options;
    int r = store_batch_read_options(batch, &stored_options, err);
    if (r >= 0)
        r = store_batch_read_defaults(batch, &body, err);
    if (r < 0)
        return r;
    if (!submit_options_parse(stored_options, &options))
        return fail(err, 0, "its record is damaged");
    options.async = true; /* Whoever waited for it has gone. */
    *ret = batch_defaults_create(batch, &options, body);
    (*ret)->held_bytes = take_budget_for(body);
    return 0;
}
