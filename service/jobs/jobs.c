/* Starting and stopping the layer, and submitting single jobs. */
#include "jobs/jobs.h"

#include "base/budget.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "jobs/callbacks.h"
#include "jobs/history/records.h"
#include "jobs/history/retention.h"
#include "jobs/lifecycle.h"
#include "jobs/recovery.h"
#include "jobs/shared/claims.h"
#include "jobs/shared/follow.h"
#include "jobs/shared/upkeep.h"
#include "network/uplink.h"
#include "nodes/nodes.h"
#include "store/store.h"

/* A shared store is not this replica's to recover. What its last run left belongs to a lease that
 * has ended, and is dealt with as any other replica's would be. */
static int take_up_jobs(struct error *err)
{
    if (store_is_shared()) {
        follow_start();
        return claims_start(lifecycle_offer, err);
    }
    int64_t last = 0;
    int r = store_jobs_last_number(&last, err);
    if (r < 0)
        return r;
    job_numbers_start_after(last);
    return recovery_run(err);
}

static void stop_layer(void)
{
    retention_stop();
    upkeep_stop();
    callbacks_stop();
    lifecycle_stop();
    if (store_is_shared())
        claims_stop();
}

int jobs_start(struct error *err)
{
    static const struct upkeep_hooks hooks = {job_cancel, lifecycle_end_unheld,
                                              lifecycle_lose_lease, lifecycle_resume};
    int r = lifecycle_start(err);
    if (r >= 0)
        r = take_up_jobs(err);
    if (r >= 0)
        r = callbacks_start(err);
    if (r >= 0)
        r = upkeep_start(&hooks, err);
    if (r >= 0)
        r = retention_start(err);
    if (r < 0)
        stop_layer();
    else
        lifecycle_begin_serving();
    return r;
}

void jobs_stop(void)
{
    jobs_drain(0);
    stop_layer();
}

int job_cancel_anywhere(struct job *job, struct error *err)
{
    /* A claimed job that has not started may be on its way back to the queue. */
    bool may_be_elsewhere = job->is_elsewhere || (job->is_claimed && job->status == STATUS_QUEUED);
    job_cancel(job);
    if (!may_be_elsewhere)
        return 0;
    int r = store_queue_cancel(job->number, err);
    upkeep_wake();
    return r;
}

size_t jobs_count(const struct caller *caller, enum status status)
{
    int64_t others = 0;
    struct error ignored;
    if (store_is_shared())
        (void)store_queue_count_others(nodes_lease().id,
                                       caller->role == ROLE_ADMIN ? NULL : caller->owner,
                                       status == STATUS_RUNNING, &others, &ignored);
    return registry_count_jobs(caller, status) + (size_t)others;
}

static struct job *job_for(const struct submission *submission, struct job_request *request)
{
    struct job *job = job_create(job_numbers_take(1), request);
    struct job_host *host = submission->host;
    job->is_bulk = submission->is_bulk;
    job->host = host;
    if (host) {
        job->session_id = json_of_text(host->session_id);
        uplink_get_access(host->uplink, &submission->request->program.network);
        json_decref(job->environment);
        job->environment = json_of_text(host->environment);
        job->needs[RESOURCE_MEMORY] = host->memory_need;
        job->needs[RESOURCE_DESCRIPTORS] += DESCRIPTORS_OF_CALL - DESCRIPTORS_OF_RUN;
    }
    return job;
}

/* Returns 1 with the first job if the submission repeats one. Otherwise the caller now holds the
 * claim on its idempotency key. */
static int claim_or_repeat(const struct submission *submission, const char *target,
                           struct claim *claim, struct job **ret, struct error *err)
{
    const struct job_request *request = submission->request;
    int r = claim_take(claim, request->caller.owner, submission->idempotency_key, target,
                       request->body, err);
    if (r < 0 || !claim->first)
        return r;
    r = records_open(claim->first, ret, err);
    return r < 0 ? r : 1;
}

int jobs_find_repeat(const struct submission *submission, const char *session_id, struct job **ret,
                     struct error *err)
{
    auto_claim struct claim claim = {0};
    return claim_or_repeat(submission, session_id, &claim, ret, err);
}

/* Only the replica that runs a job has its tool calls, for which a synchronous repeat waits. */
static void expect_tool_calls(struct job *repeat, bool has_tools, bool async)
{
    if (has_tools && !async)
        job_report_moves(repeat);
}

static int create_and_admit(const struct submission *submission, bool will_wait, struct job **ret,
                            struct error *err)
{
    auto_request struct job_request *request = submission->request;
    auto_claim struct claim claim = {0};
    const struct job_host *host = submission->host;
    int r = claim_or_repeat(submission, host ? host->session_id : "job", &claim, ret, err);
    if (r > 0)
        expect_tool_calls(*ret, request->program.tools, request->async);
    if (r == 0 && !host)
        r = job_check_environment(request, request->async, err);
    if (r != 0)
        return r;

    auto_job struct job *job = job_for(submission, TAKE(request));
    /* A job with an idempotency key must go on when its caller has gone. */
    job->dies_with_caller = will_wait && !job->async && !claim.key;
    job->run_by_caller = job->dies_with_caller && !job->has_tools;
    job->held_bytes = submission->held_bytes ? *submission->held_bytes : 0;
    r = lifecycle_admit(&job, 1, &claim, err);
    if (r < 0) {
        job->held_bytes = 0;
        if ((r = claim_explain_failure(&claim, r, err)) < 0 ||
            (r = records_open(claim.first, ret, err)) < 0)
            return r;
        expect_tool_calls(*ret, job->has_tools, job->async);
        return 1;
    }
    if (submission->held_bytes)
        *submission->held_bytes = 0;
    *ret = TAKE(job);
    return 0;
}

static int submit(const struct submission *submission, bool will_wait, struct job **ret,
                  struct error *err)
{
    int r = create_and_admit(submission, will_wait, ret, err);
    if (r != 0 && submission->host) /* No new job exists that would release it. */
        submission->host->release(submission->host);
    return r;
}

int jobs_submit(const struct submission *submission, struct job **ret, struct error *err)
{
    return submit(submission, false, ret, err);
}

int jobs_execute(const struct submission *submission, const struct hangup *hangup, struct job **ret,
                 struct error *err)
{
    bool async = submission->request->async;
    auto_job struct job *job = NULL;
    int r = submit(submission, true, &job, err);
    if (r < 0)
        return r;
    if (!async && !lifecycle_attend(job, hangup))
        return error_set(err, ERROR_CONFLICT, ECANCELED, NULL,
                         "the caller hung up before %s had ended", job->id);
    if (!async && follow_was_cut_short(job))
        return follow_refuse_as_stopping(job, err);
    *ret = TAKE(job);
    return r;
}
