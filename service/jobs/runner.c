#include "jobs/runner.h"

#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/metrics.h"
#include "jobs/crew.h"
#include "jobs/ending.h"
#include "jobs/environment.h"
#include "jobs/gate.h"
#include "jobs/records.h"
#include "jobs/scheduler.h"

enum { HANGUP_CHECK_MS = 200, STORE_RETRY_MS = 500 };

METRIC(queue_time, .name = "cordon_job_queue_seconds", .type = METRIC_HISTOGRAM,
       .help = "From a job's submission to its start, the analysis included.");
METRIC(run_time, .name = "cordon_job_run_seconds", .type = METRIC_HISTOGRAM,
       .help = "From a job's start to its outcome.");

struct run {
    struct job *job;
    const struct hangup *hangup; /* or NULL */
    bool hung_up;
};

static void check_hangup(struct run *run)
{
    if (run->hung_up || !run->hangup || !run->hangup->happened(run->hangup->context))
        return;
    run->hung_up = true;
    if (run->job->run_by_caller)
        scheduler_cancel(run->job);
}

static void on_output(void *context, enum stream stream, struct bytes text)
{
    job_add_output(((struct run *)context)->job, stream, text);
}

static void on_usage(void *context, const struct usage *usage)
{
    job_set_usage(((struct run *)context)->job, usage);
    check_hangup(context);
}

static void on_denial(void *context, json_t *denial)
{
    job_add_denial(((struct run *)context)->job, denial);
}

/* False if the job was told to stop meanwhile. */
static bool pause_for_room(struct job *job)
{
    LOCK(&job->lock);
    int64_t deadline = deadline_in_ms(STORE_RETRY_MS);
    while (job->stop_as == STATUS_QUEUED && wait_until(&job->changed, &job->lock, deadline)) {
    }
    return job->stop_as == STATUS_QUEUED;
}

/* Unless the store knows that a job has started, the next server would run it again. */
static int record_start(struct job *job, int64_t *ret_time, struct error *err)
{
    for (;;) {
        int64_t now = wall_us();
        int r = job->durable ? records_save_start(job, now, err) : 0;
        if (r >= 0)
            *ret_time = now;
        if (r >= 0 || !job->async || err->kind != ERROR_UNAVAILABLE || !pause_for_room(job))
            return r;
    }
}

static void show_running(struct job *job, int64_t started_at, int cancel_fd)
{
    LOCK(&job->lock);
    job->updated_at = job->started_at = started_at;
    job->status = STATUS_RUNNING;
    job->cancel_fd = cancel_fd;
    if (job->stop_as != STATUS_QUEUED)
        (void)eventfd_write(cancel_fd, 1);
}

static void show_ran(struct job *job)
{
    LOCK(&job->lock);
    job->cancel_fd = -1;
    job->so_far.usage = job->outcome.usage;
}

static int run_in_sandbox(struct job_request *request, const struct run_observer *observer,
                          struct outcome *outcome, struct error *err)
{
    int r = job_environment_acquire(request, err);
    if (r < 0)
        return r;
    run_program(&request->program, observer, outcome);
    job_environment_explain(request, outcome);
    job_environment_release(request);
    return 0;
}

static int run_request(struct run *run, struct job_request *request, struct error *err)
{
    struct job *job = run->job;
    auto_close int cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (cancel_fd < 0)
        return fail(err, errno, "cannot make an event descriptor: %m");
    int64_t started_at = 0;
    int r = record_start(job, &started_at, err);
    if (r < 0)
        return r;

    show_running(job, started_at, cancel_fd);
    metric_observe(&queue_time, 0, started_at - job->created_at);
    int64_t start = now_us();
    const struct run_observer observer = {run, on_output, on_usage, on_denial, cancel_fd};
    if (job->host)
        job->host->run(job->host, &request->program, &observer, &job->outcome);
    else
        r = run_in_sandbox(request, &observer, &job->outcome, err);
    metric_observe(&run_time, 0, now_us() - start);
    show_ran(job);
    return r;
}

static void reach_outcome(struct run *run)
{
    struct job *job = run->job;
    gate_judge_here(job);
    if (gate_stops(job))
        return;
    if (job->stop_as != STATUS_QUEUED) {
        job_fail_as_stopped(job);
        return;
    }

    struct error err;
    struct job_request *request = NULL;
    int r = job_borrow_request(job, &request, &err);
    if (r >= 0) {
        r = run_request(run, request, &err);
        job_return_request(job);
    }
    /* The run knows that it was stopped, but not by whom. */
    bool by_service = job->outcome.status == STATUS_CANCELLED && job->stop_as == STATUS_INTERRUPTED;
    if (by_service || (r < 0 && job->stop_as != STATUS_QUEUED))
        job_fail_as_stopped(job);
    else if (r < 0)
        outcome_fail(&job->outcome, STATUS_INTERRUPTED, "The program could not be started: %s",
                     err.message);
}

static void use_worker(struct run *run)
{
    reach_outcome(run);
    /* The worker is kept until the end is stored, so outcomes cannot pile up behind a slow disk. */
    if (scheduler_ran(run->job))
        ending_finish(run->job);
}

static void run_on_crew(void *job)
{
    use_worker(&(struct run){.job = job});
}

void runner_begin(struct job *job)
{
    if (!job->run_by_caller) {
        crew_assign(run_on_crew, job);
        return;
    }
    LOCK(&job->lock);
    job->has_worker = true;
    job_announce(job);
}

enum news { NEWS_NONE, NEWS_WORKER, NEWS_END };

static enum news await_news(struct job *job, int64_t deadline)
{
    LOCK(&job->lock);
    while (!job->ended && !job->parked && !job->has_worker)
        if (!wait_until(&job->changed, &job->lock, deadline))
            return NEWS_NONE;
    if (!job->has_worker)
        return NEWS_END;
    job->has_worker = false;
    return NEWS_WORKER;
}

bool runner_attend(struct job *job, const struct hangup *hangup)
{
    struct run run = {.job = job, .hangup = hangup};
    /* A job that is this thread's to run may get its worker at any moment until it has ended. */
    while (!run.hung_up || job->run_by_caller) {
        enum news news = await_news(job, hangup ? deadline_in_ms(HANGUP_CHECK_MS) : NEVER);
        if (news == NEWS_END)
            break;
        if (news == NEWS_WORKER)
            use_worker(&run);
        else
            check_hangup(&run);
    }
    return !run.hung_up;
}
