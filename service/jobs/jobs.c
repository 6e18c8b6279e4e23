/* Starting and stopping the layer, and submitting single jobs. */
#include "jobs/jobs.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "jobs/crew.h"
#include "jobs/ending.h"
#include "jobs/environment.h"
#include "jobs/intake.h"
#include "jobs/records.h"
#include "jobs/recovery.h"
#include "jobs/registry.h"
#include "jobs/retention.h"
#include "jobs/runner.h"
#include "jobs/scheduler.h"

static void stop_all_but_retention(void)
{
    ending_stop();
    crew_stop();
    scheduler_stop();
    registry_clear();
}

int jobs_start(struct error *err)
{
    int64_t last = 0;
    int r = store_jobs_last_number(&last, err);
    if (r >= 0)
        r = crew_start(err);
    if (r < 0)
        return r;
    job_numbers_start_after(last);
    ending_start();
    r = recovery_run(err);
    if (r >= 0)
        r = retention_start(err);
    if (r < 0) {
        stop_all_but_retention();
        return r;
    }
    scheduler_start();
    return 0;
}

void jobs_drain(int64_t deadline)
{
    scheduler_drain(deadline);
}

void jobs_stop(void)
{
    scheduler_drain(0);
    retention_stop();
    stop_all_but_retention();
}

static bool runs_in_own_sandbox(const struct job *job, __attribute__((unused)) const void *nothing)
{
    return !job->host && job->status == STATUS_RUNNING;
}

static int64_t memory_of(struct job *job)
{
    LOCK(&job->lock);
    return job->ended ? 0 : job->so_far.usage.memory_bytes;
}

int64_t jobs_memory_but_for_largest(void)
{
    size_t most = (size_t)(config.workers + config.queue); /* some only wait for their verdicts */
    auto_free struct job **jobs = xcalloc(most, sizeof(struct job *));
    size_t count = registry_select(runs_in_own_sandbox, NULL, jobs, most);
    int64_t sum = 0, largest = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t bytes = memory_of(jobs[i]);
        sum += bytes;
        largest = MAX(largest, bytes);
        job_release(jobs[i]);
    }
    return sum - largest;
}

static struct job *job_for(const struct submission *submission, struct job_request *request)
{
    struct job *job = job_create(job_numbers_take(1), request);
    struct job_host *host = submission->host;
    job->paced = submission->paced;
    job->host = host;
    if (host) {
        job->session_id = json_of_text(host->session_id);
        json_decref(job->environment);
        job->environment = json_of_text(host->environment);
        job->memory_need = host->memory_need;
        job->takes_no_worker = host->takes_no_worker;
    }
    return job;
}

static int submit(const struct submission *submission, bool will_attend, struct job **ret,
                  struct error *err)
{
    auto_request struct job_request *request = submission->request;
    auto_claim struct claim claim = {0};
    int r = claim_take(&claim, request->caller.owner, submission->idempotency_key,
                       submission->host ? submission->host->session_id : "job", request->body, err);
    if (r < 0)
        return r;
    if (claim.first) {
        r = records_open(claim.first, ret, err);
        return r < 0 ? r : 1;
    }
    r = submission->host ? 0 : job_environment_check(request, err);
    if (r < 0)
        return r;

    auto_job struct job *job = job_for(submission, TAKE(request));
    /* With a key, the job must go on when its caller has gone. */
    job->run_by_caller = will_attend && !job->async && !claim.key;
    job->held_bytes = submission->held_bytes ? *submission->held_bytes : 0;
    r = intake_accept(&job, 1, &claim, err);
    if (r < 0) {
        job->held_bytes = 0;
        return r;
    }
    if (submission->held_bytes)
        *submission->held_bytes = 0;
    *ret = TAKE(job);
    return 0;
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
    if (!async && !runner_attend(job, hangup))
        return error_set(err, ERROR_CONFLICT, ECANCELED, NULL,
                         "the caller hung up before %s had ended", job->id);
    *ret = TAKE(job);
    return r;
}

void job_cancel(struct job *job)
{
    scheduler_cancel(job);
}
