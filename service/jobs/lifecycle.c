/* The life of a job. Every change of a job's state is made in this file, and its sections follow a
 * job in order: admit, judge, wait, run, store and publish.
 *
 *     NEW -> WAITING -> RUNNING -> AWAITING_VERDICT -> FINISHING
 *               |          |                             ^  ^
 *               |          +-----------------------------+  |
 *               +-------------------------------------------+
 *
 * NEW               It has a place in the queue. It is being stored, if it must outlive its caller.
 * WAITING           It is in its queue, until it has its verdict, a worker and its reservations.
 * RUNNING           It has those. It keeps them until its end is stored, so that outcomes cannot
 *                   pile up in memory behind a slow disk.
 * AWAITING_VERDICT  It has run in `advise` mode, and has given its worker back.
 * FINISHING         Its outcome is known, and is stored before anyone is shown it.
 *
 *     From              To                When                               On the thread of
 *     NEW               WAITING           it is admitted                     its submitter
 *     WAITING           RUNNING           the scheduler picks it             whoever made room
 *     WAITING           FINISHING         it is cancelled or blocked, its    whoever did that
 *                                         batch has failed, its session has
 *                                         ended, or the service stops
 *     RUNNING           FINISHING         its program has ended              its runner
 *     RUNNING           AWAITING_VERDICT  the same, before the model answers its runner
 *     AWAITING_VERDICT  FINISHING         the verdict comes                  its analysis
 *
 * Nobody but its runner takes a job out of RUNNING: a cancel only tells the program to stop. An
 * asynchronous job that is WAITING when the service stops stays so, on disk, for the next server.
 *
 * A worker is a permit, not a thread. The runner of a synchronous job is the thread that submitted
 * it, so a short run never passes from one thread to another. The thread pool runs the others,
 * and every job with tools, because its submitter is answered while it is still RUNNING.
 *
 * `lock` guards the states, and all of queue/. It is taken before a job's own lock, and is never
 * held while a program runs or the store is written. */
#include "jobs/lifecycle.h"

#include <sys/eventfd.h>
#include <sys/param.h>

#include "analysis/act_judge.h"
#include "analysis/analysis.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/periodic_task.h"
#include "environments/environments.h"
#include "jobs/artifacts.h"
#include "jobs/callbacks.h"
#include "jobs/history/records.h"
#include "jobs/queue/reservations.h"
#include "jobs/queue/scheduler.h"
#include "jobs/summary.h"
#include "jobs/thread_pool.h"
#include "jobs/tool_calls.h"
#include "store/store.h"

/* Verdicts are bounded for each tenant, so that one tenant's backlog delays no other's. */
enum { MAX_VERDICTS_PER_TENANT = 64, MAX_JOBS_PER_COMMIT = 256 };
enum { HANGUP_CHECK_MS = 200, ROOM_CHECK_MS = 25 };
enum { MIN_STORE_RETRY_MS = 250, MAX_STORE_RETRY_MS = 4000 };

static const char *const refusal_names[] = {"busy", "unavailable", NULL};
METRIC(refusals, .name = "cordon_submissions_refused_total", .type = METRIC_COUNTER,
       .help = "Valid jobs and batches that were turned away.", .label = "code",
       .values = refusal_names);
METRIC(queue_time, .name = "cordon_job_queue_seconds", .type = METRIC_HISTOGRAM,
       .help = "From a job's submission to its start, the analysis included.");
METRIC(run_time, .name = "cordon_job_run_seconds", .type = METRIC_HISTOGRAM,
       .help = "From a job's start to its outcome.");
METRIC(ended_jobs, .name = "cordon_jobs_total", .help = "Jobs that have ended, by status.",
       .type = METRIC_COUNTER, .label = "status", .values = &status_names[STATUS_SUCCEEDED]);
METRIC(unstored_jobs, .name = "cordon_jobs_unstored", .type = METRIC_GAUGE,
       .help = "Ended jobs that wait in memory until the store can be written.");

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_left = PTHREAD_COND_INITIALIZER;
static enum { SERVICE_STARTING, SERVICE_SERVING, SERVICE_DRAINING, SERVICE_STOPPED } service;
static struct job_list running = TAILQ_HEAD_INITIALIZER(running);
static struct job_list to_finish = TAILQ_HEAD_INITIALIZER(to_finish);
static struct job_list unstored = TAILQ_HEAD_INITIALIZER(unstored);
static bool has_finisher;     /* A task of the thread pool is working through `to_finish`. */
static bool is_checking_room; /* `room_check` is due to run again. */

static int64_t check_for_room(bool was_woken);
static int64_t retry_unstored(bool was_woken);
static struct periodic_task room_check = PERIODIC_TASK("job-queue", check_for_room, 0);
static struct periodic_task store_retry = PERIODIC_TASK("job-store", retry_unstored, 0);

/* These four need `lock`. */
static void request_verdicts(const struct job_queue *queue);
static void start_jobs(void);
static void withdraw(struct job *job);
static void stop_job(struct job *job, enum status status);

static bool is_judged_in_background(const struct job *job);
static void judge_by_rules(struct job *job);
static bool fail_if_blocked(struct job *job);
static void run_in_background(void *job);
static void finish(struct job *const *jobs, size_t count);
static void finish_later(struct job *job);
static void turn_away(struct job *job, const void *nothing);

/* 1. Admit */

static int take_place(struct job *first, size_t count, struct job_queue **ret, struct error *err)
{
    if (!store_is_writable())
        return refuse(err, ERROR_UNAVAILABLE,
                      "%s, so no job can be kept; jobs are taken again as soon as %s",
                      store_is_shared() ? "the database is unavailable or full"
                                        : "the data directory cannot be written",
                      store_is_shared() ? "it can be written" : "there is room");
    LOCK(&lock);
    if (service != SERVICE_SERVING)
        return as_failure(error_set(err, ERROR_UNAVAILABLE, ESHUTDOWN, NULL,
                                    "the service is stopping and takes no new jobs"));
    int r = scheduler_check_room(first, err);
    if (r >= 0)
        *ret = scheduler_open_queue(first, count);
    return r;
}

static void enqueue(struct job_queue *queue, struct job *const *jobs, size_t count)
{
    LOCK(&lock);
    for (size_t i = 0; i < count; i++) {
        jobs[i]->state = JOB_WAITING;
        if (is_judged_in_background(jobs[i]))
            jobs[i]->verdict_state = VERDICT_TO_REQUEST;
        scheduler_append(queue, jobs[i]);
    }
    /* While the jobs were NEW, they may have been cancelled or judged, or the service stopped. */
    for (size_t i = 0; i < count; i++) {
        if (jobs[i]->stop_as != STATUS_QUEUED)
            stop_job(jobs[i], jobs[i]->stop_as);
        else if (service == SERVICE_STOPPED)
            turn_away(jobs[i], NULL);
        else if (jobs[i]->verdict && fail_if_blocked(jobs[i]))
            withdraw(jobs[i]);
    }
    request_verdicts(queue);
    start_jobs();
}

int lifecycle_admit(struct job *const *jobs, size_t count, const struct claim *claim,
                    struct error *err)
{
    for (size_t i = 0; i < count; i++)
        jobs[i]->durable = jobs[i]->async || jobs[i]->has_tools || claim->key;
    struct job_queue *queue = NULL;
    int r = take_place(jobs[0], count, &queue, err);
    if (r >= 0 && (r = records_save_submission(jobs, count, claim, err)) < 0) {
        LOCK(&lock);
        scheduler_discard_queue(queue);
        (void)pthread_cond_broadcast(&job_left);
    }
    if (r < 0) {
        metric_add(&refusals, err->kind != ERROR_BUSY, 1);
        return r;
    }
    for (size_t i = 0; i < count; i++)
        registry_add(jobs[i]);
    /* Its caller has nothing else to do, and a job that is blocked need not wait for a worker. */
    if (jobs[0]->run_by_caller)
        judge_by_rules(jobs[0]);
    enqueue(queue, jobs, count);
    return 0;
}

void lifecycle_readmit(struct job *const *jobs, size_t count)
{
    struct job_queue *queue = NULL;
    {
        LOCK(&lock);
        queue = scheduler_open_queue(jobs[0], count);
    }
    for (size_t i = 0; i < count; i++)
        registry_add(jobs[i]);
    enqueue(queue, jobs, count);
}

/* 2. Judge */

static const enum analysis_depth depths[] = {
    [ANALYSIS_ENFORCE] = ANALYSE_BEFORE_RUN,
    [ANALYSIS_RULES] = ANALYSE_RULES_ONLY,
    [ANALYSIS_ADVISE] = ANALYSE_FULLY,
};

/* A job whose verdict may need the model, or must not delay its start, is judged in the background,
 * where it holds no worker. */
static bool is_judged_in_background(const struct job *job)
{
    return job->analysis == ANALYSIS_ADVISE ||
           (job->analysis != ANALYSIS_OFF && analysis_asks_model(depths[job->analysis]));
}

/* Sets the job's `verdict`, which stays NULL if the analysis fails. */
static void judge(struct job *job)
{
    struct error err;
    struct job_request *request = NULL;
    if (job_borrow_request(job, &request, &err) < 0)
        return; /* It was cancelled meanwhile. */
    const struct analysis_request question = {
        .program = &request->program,
        .sha256 = request->sha256,
        .context = request->context,
        .depth = depths[job->analysis],
    };
    json_t *verdict = NULL;
    if (analysis_judge(&question, &verdict, &err) < 0)
        log_error("cannot judge %s: %s", job->id, err.message);
    job_return_request(job);

    LOCK(&job->lock);
    job->verdict = verdict;
}

/* Returns true, having filled the outcome, if the verdict blocks the job or is missing. */
static bool fail_if_blocked(struct job *job)
{
    if (job->analysis == ANALYSIS_ADVISE || job->analysis == ANALYSIS_OFF)
        return false;
    if (!job->verdict)
        outcome_fail(&job->outcome, STATUS_INTERRUPTED,
                     "The code could not be analysed, so nothing ran.");
    else if (analysis_blocks(job->verdict))
        outcome_fail(&job->outcome, STATUS_BLOCKED, "The analysis blocked this code: %s",
                     json_bytes(json_object_get(job->verdict, "reason")).data);
    else
        return false;
    return true;
}

/* The rules are quick, so they are applied by whichever thread has the job in hand. */
static void judge_by_rules(struct job *job)
{
    if (job->analysis != ANALYSIS_OFF && !is_judged_in_background(job) && !job->verdict)
        judge(job);
}

/* Moves the job on, and returns the next one of its tenant that waits to be judged, if any does. */
static struct job *verdict_arrived(struct job *job)
{
    LOCK(&lock);
    job->verdict_state = VERDICT_NOT_AWAITED;
    if (job->state == JOB_AWAITING_VERDICT) {
        job->queue->awaiting_verdict--;
        finish_later(job);
    } else if (job->state == JOB_WAITING && !scheduler_holds_back(job) &&
               !job->queue->stop_on_failure && fail_if_blocked(job)) {
        /* With stop_on_failure, it is blocked only in its turn, after the jobs before it. */
        withdraw(job);
        request_verdicts(job->queue);
    }
    start_jobs();

    struct tenant *tenant = job->tenant;
    struct job *next = TAILQ_FIRST(&tenant->verdict_backlog);
    if (next)
        TAILQ_REMOVE(&tenant->verdict_backlog, next, in_verdict_backlog);
    else
        tenant->verdicts_in_progress--;
    return next;
}

static void judge_in_background(void *first)
{
    for (struct job *job = first, *next; job; job = next) {
        judge(job);
        next = verdict_arrived(job);
        job_release(job);
    }
}

static void request_verdict(struct job *job)
{
    if (job->verdict_state != VERDICT_TO_REQUEST || job->stop_as != STATUS_QUEUED)
        return;
    job->verdict_state = VERDICT_REQUESTED;
    job_retain(job);
    struct tenant *tenant = job->tenant;
    if (tenant->verdicts_in_progress < MAX_VERDICTS_PER_TENANT) {
        tenant->verdicts_in_progress++;
        thread_pool_run(judge_in_background, job);
    } else {
        TAILQ_INSERT_TAIL(&tenant->verdict_backlog, job, in_verdict_backlog);
    }
}

/* Only for the jobs near the front, so that a batch that is cancelled costs few calls to the model.
 */
static void request_verdicts(const struct job_queue *queue)
{
    struct job *job = TAILQ_FIRST(&queue->waiting);
    for (int i = 0; job && i < VERDICT_WINDOW; i++, job = TAILQ_NEXT(job, in_list))
        request_verdict(job);
}

/* 3. Wait */

/* Called after every change that may let a job start. */
static void start_jobs(void)
{
    for (struct job *job; service != SERVICE_STARTING && (job = scheduler_start_next());) {
        job->state = JOB_RUNNING;
        TAILQ_INSERT_TAIL(&running, job, in_list);
        request_verdict(job);
        request_verdicts(job->queue);
        if (job->run_by_caller) {
            LOCK(&job->lock);
            job->has_worker = true;
            job_announce(job);
        } else {
            thread_pool_run(run_in_background, job);
        }
    }
    if (reservation_starved_job() && !is_checking_room) {
        is_checking_room = true;
        periodic_task_wake(&room_check);
    }
}

/* Sessions, templates and connections give back to the budgets without telling this layer, so it
 * looks again every so often for as long as a job waits for room. */
static int64_t check_for_room(__attribute__((unused)) bool was_woken)
{
    LOCK(&lock);
    start_jobs();
    is_checking_room = reservation_starved_job() != NULL;
    return is_checking_room ? deadline_in_ms(ROOM_CHECK_MS) : NEVER;
}

/* Ends a waiting job whose outcome has been filled. */
static void withdraw(struct job *job)
{
    scheduler_withdraw(job);
    finish_later(job);
}

static void stop_job(struct job *job, enum status status)
{
    if (job->state > JOB_RUNNING)
        return;
    job_signal_stop(job, status);
    if (job->state == JOB_WAITING) {
        job_fail_as_stopped(job);
        withdraw(job);
    }
}

void job_cancel(struct job *job)
{
    LOCK(&lock);
    bool was_waiting = job->state == JOB_WAITING;
    stop_job(job, STATUS_CANCELLED);
    if (was_waiting) {
        request_verdicts(job->queue);
        start_jobs();
    }
}

struct session_cancel {
    const char *session_id, *message;
};

static void cancel_if_in_session(struct job *job, const void *context)
{
    const struct session_cancel *cancel = context;
    if (!job->host || strcmp(job->host->session_id, cancel->session_id) != 0)
        return;
    outcome_fail(&job->outcome, STATUS_CANCELLED, "%s", cancel->message);
    withdraw(job);
}

void jobs_cancel_waiting_calls(const char *session_id, const char *message)
{
    LOCK(&lock);
    scheduler_visit_waiting(cancel_if_in_session, &(struct session_cancel){session_id, message});
    start_jobs();
}

static void interrupt_if_in_session(struct job *job, const void *session_id)
{
    if (job->host && !strcmp(job->host->session_id, session_id))
        stop_job(job, STATUS_INTERRUPTED);
}

void jobs_interrupt_calls(const char *session_id)
{
    LOCK(&lock);
    scheduler_visit_waiting(interrupt_if_in_session, session_id);
    for (struct job *job = TAILQ_FIRST(&running); job; job = TAILQ_NEXT(job, in_list))
        interrupt_if_in_session(job, session_id);
    start_jobs();
}

/* 4. Run */

struct runner {
    struct job *job;
    const struct hangup *hangup; /* or NULL */
    bool hung_up;
    struct act_judge *act_judge;
};

static void check_hangup(struct runner *runner)
{
    if (runner->hung_up || !runner->hangup || !runner->hangup->happened(runner->hangup->context))
        return;
    runner->hung_up = true;
    if (runner->job->dies_with_caller)
        job_cancel(runner->job);
}

static void on_output(void *runner, enum stream stream, struct bytes text)
{
    job_add_output(((struct runner *)runner)->job, stream, text);
}

static void on_tail(void *runner, enum stream stream, struct bytes text, size_t omitted)
{
    job_set_tail(((struct runner *)runner)->job, stream, text, omitted);
}

static void on_usage(void *runner, const struct usage *usage)
{
    job_set_usage(((struct runner *)runner)->job, usage);
    check_hangup(runner);
}

static void on_denial(void *runner, const struct counted_denial *denial)
{
    job_add_denial(((struct runner *)runner)->job, denial);
}

static char *on_act(void *runner, const struct begun_act *act, const struct strings *env)
{
    return act_judge_consider(((struct runner *)runner)->act_judge, act, env);
}

static void on_traceback(void *runner, size_t offset)
{
    job_set_traceback_start(((struct runner *)runner)->job, offset);
}

static void on_cpu_demand(void *runner, bool wants_cpu)
{
    LOCK(&lock);
    scheduler_set_cpu_demand(((struct runner *)runner)->job, wants_cpu);
    start_jobs();
}

static bool may_compute(void *runner)
{
    LOCK(&lock);
    return scheduler_wake_command(((struct runner *)runner)->job);
}

static void lend_worker(void *job)
{
    LOCK(&lock);
    scheduler_lend_worker(job);
    start_jobs();
}

static bool reclaim_worker(void *job)
{
    LOCK(&lock);
    return scheduler_reclaim_worker(job);
}

static void on_memory_need(void *runner, int64_t bytes)
{
    LOCK(&lock);
    reservation_shrink(((struct runner *)runner)->job, bytes);
    start_jobs();
}

/* Unless the store knows that a job has started, the next server would run it again. So while the
 * disk is full, an asynchronous job waits here. */
static int record_start(struct job *job, int64_t *ret_time, struct error *err)
{
    for (;;) {
        *ret_time = wall_us();
        int r = job->durable ? records_save_start(job, *ret_time, err) : 0;
        if (r >= 0 || !job->async || err->kind != ERROR_UNAVAILABLE ||
            job_wait_for_stop(job, deadline_in_ms(MIN_STORE_RETRY_MS)))
            return r;
    }
}

/* This fails, and nothing runs, if the job's environment was deleted while it waited. */
static int run_in_fresh_sandbox(const struct job_request *request,
                                const struct run_observer *observer, struct outcome *outcome,
                                struct error *err)
{
    struct environment *environment = NULL;
    int r =
        request->environment ? environments_acquire(request->environment, &environment, err) : 0;
    if (r < 0)
        return r;
    struct program program = request->program;
    program.site = environment_site(environment);
    run_program(&program, observer, outcome);
    environments_explain(request->environment, outcome);
    environment_release(environment);
    return 0;
}

static int run_request(struct runner *runner, const struct job_request *request, struct error *err)
{
    struct job *job = runner->job;
    auto_close int cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (cancel_fd < 0)
        return fail(err, errno, "cannot make an event descriptor: %m");
    int64_t started_at = 0;
    const struct tool_runner *tools = NULL;
    int r = record_start(job, &started_at, err);
    const struct tool_runner wanted = {request->program.tools, .lend_worker = lend_worker,
                                       .reclaim_worker = reclaim_worker};
    if (r >= 0 && job->has_tools)
        r = tool_calls_begin(job, wanted, &tools, err);
    if (r < 0)
        return r;

    job_show_start(job, started_at, cancel_fd);
    metric_observe(&queue_time, 0, started_at - job->created_at);
    int64_t start = now_us();
    /* With `advise`, another thread may be making the verdict. */
    bool stops = job->analysis == ANALYSIS_ENFORCE || job->analysis == ANALYSIS_RULES;
    auto_act_judge struct act_judge act_judge = {&request->program, stops ? job->verdict : NULL,
                                                 stops};
    runner->act_judge = &act_judge;
    const struct run_observer observer = {
        .context = runner,
        .output = on_output,
        .tail = on_tail,
        .usage = on_usage,
        .denial = on_denial,
        .traceback = on_traceback,
        .cancel_fd = cancel_fd,
        .cpu_demand = on_cpu_demand,
        .may_compute =
            config.workers && job->host && job->host->sleeps_without_worker ? may_compute : NULL,
        .memory_need = on_memory_need,
        .act = job->analysis == ANALYSIS_OFF ? NULL : on_act,
        .tools = tools,
    };
    if (job->host)
        job->host->run(job->host, &request->program, &observer, &job->outcome);
    else
        r = run_in_fresh_sandbox(request, &observer, &job->outcome, err);
    runner->act_judge = NULL;
    job->act_findings = TAKE(act_judge.findings);
    metric_observe(&run_time, 0, now_us() - start);
    job_show_program_end(job);
    return r;
}

static void fill_outcome(struct runner *runner)
{
    struct job *job = runner->job;
    judge_by_rules(job);
    if (fail_if_blocked(job))
        return;
    if (job->stop_as != STATUS_QUEUED) {
        job_fail_as_stopped(job);
        return;
    }

    struct error err;
    struct job_request *request = NULL;
    int r = job_borrow_request(job, &request, &err);
    if (r >= 0) {
        r = run_request(runner, request, &err);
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

/* Needs `lock`. */
static void release_worker(struct job *job)
{
    TAILQ_REMOVE(&running, job, in_list);
    scheduler_release(job);
    if (!job->queue->stop_on_failure || job_has_passed(job) ||
        job->outcome.status == STATUS_CANCELLED)
        return;
    for (struct job *later; (later = TAILQ_FIRST(&job->queue->waiting));) {
        outcome_fail(&later->outcome, STATUS_CANCELLED, NOT_RUN_AFTER_FAILURE);
        withdraw(later);
    }
}

static void run(struct runner *runner)
{
    struct job *job = runner->job;
    fill_outcome(runner);
    {
        LOCK(&lock);
        if (job->verdict_state == VERDICT_REQUESTED && job->stop_as != STATUS_CANCELLED) {
            release_worker(job);
            job->state = JOB_AWAITING_VERDICT;
            job->queue->awaiting_verdict++;
            start_jobs();
            return;
        }
    }
    finish(&job, 1);
}

static void run_in_background(void *job)
{
    run(&(struct runner){.job = job});
}

bool lifecycle_attend(struct job *job, const struct hangup *hangup)
{
    struct runner runner = {.job = job, .hangup = hangup};
    /* A caller that is to run its job stays after a hang-up, because the job may have been given a
     * worker just before it was cancelled. */
    while (!runner.hung_up || job->run_by_caller) {
        int64_t deadline = hangup ? deadline_in_ms(HANGUP_CHECK_MS) : NEVER;
        enum job_news news = job_wait_for_news(job, deadline);
        if (news == NEWS_ANSWER)
            break;
        if (news == NEWS_WORKER)
            run(&runner);
        else
            check_hangup(&runner);
    }
    return !runner.hung_up;
}

/* 5. Store and publish */

/* The job still looks unfinished afterwards. */
static void make_record(struct job *job)
{
    json_t *verdict = NULL;
    {
        LOCK(&job->lock);
        job->finished_at = wall_us();
        job->summary = summary_at_end(job);
        job->layout = artifacts_layout(job);
        verdict = job->verdict;
    }
    artifacts_pack(job);
    analysis_note_acts(verdict, TAKE(job->act_findings));
    if (verdict)
        analysis_note_denials(verdict, &job->outcome.denials);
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
        buffer_free(&job->artifacts[ARTIFACT_DOWNLOAD]);
        artifacts_count(job);
    }
    job_announce(job);
}

/* Shows the end of a job that is in the store. It is then no longer live, so this may free it. */
static void publish(struct job *job)
{
    job_return_request(job);
    show_end(job, true);
    if (job->callback_url)
        callbacks_wake();
    registry_remove(job);
}

/* Readers are told to come back, and publish() follows once the store has taken the job. */
static void publish_unstored(struct job *job)
{
    /* Its output counts as a request body does, so that new work is refused before such jobs can
     * fill the memory. */
    int64_t bytes = artifacts_size(job);
    budget_take(&body_budget, bytes);
    {
        LOCK(&job->lock);
        job->held_bytes += bytes;
    }
    show_end(job, false);
}

static void leave_queue(struct job *job)
{
    LOCK(&lock);
    if (job->state == JOB_RUNNING) {
        /* This is its runner, which has only to publish it. A host's release could take long. */
        if (!job->run_by_caller && !job->host)
            thread_pool_expect_return();
        release_worker(job);
    }
    job->state = JOB_FINISHING;
    scheduler_forget(job);
    (void)pthread_cond_broadcast(&job_left);
    start_jobs();
}

static void store_and_publish(struct job *const *jobs, size_t count)
{
    struct error err;
    bool is_stored = records_save_ends(jobs, count, &err) >= 0;
    if (!is_stored)
        log_error("cannot store the end of %s yet: %s", jobs[0]->id, err.message);

    for (size_t i = 0; i < count; i++) {
        struct job *job = jobs[i];
        metric_add(&ended_jobs, (int)job->outcome.status - STATUS_SUCCEEDED, 1);
        /* The scheduler goes first, since it looks at the host, which this release may free. */
        if (job->queue)
            leave_queue(job);
        if (job->host)
            job->host->release(job->host);
        if (is_stored) {
            publish(job);
            continue;
        }
        metric_add(&unstored_jobs, 0, 1);
        publish_unstored(job);
        LOCK(&lock);
        if (TAILQ_EMPTY(&unstored))
            periodic_task_wake(&store_retry);
        TAILQ_INSERT_TAIL(&unstored, job, in_list);
    }
}

static void finish(struct job *const *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        make_record(jobs[i]);
    store_and_publish(jobs, count);
}

/* One commit serves all the jobs that have gathered, so a large batch is cancelled quickly. */
static void finish_in_background(__attribute__((unused)) void *nothing)
{
    for (;;) {
        struct job *jobs[MAX_JOBS_PER_COMMIT];
        size_t count = 0;
        {
            LOCK(&lock);
            for (; count < MAX_JOBS_PER_COMMIT && (jobs[count] = TAILQ_FIRST(&to_finish)); count++)
                TAILQ_REMOVE(&to_finish, jobs[count], in_list);
            has_finisher = count > 0;
        }
        if (!count)
            return;
        finish(jobs, count);
    }
}

/* Needs `lock`, which is why the store is left to another thread. */
static void finish_later(struct job *job)
{
    job->state = JOB_FINISHING;
    TAILQ_INSERT_TAIL(&to_finish, job, in_list);
    if (!has_finisher)
        thread_pool_run(finish_in_background, NULL);
    has_finisher = true;
}

void lifecycle_abandon(struct job *const *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        registry_add(jobs[i]);
        job_release(jobs[i]);
    }
    if (count)
        store_and_publish(jobs, count);
}

static struct job *take_unstored(void)
{
    LOCK(&lock);
    struct job *job = TAILQ_FIRST(&unstored);
    if (job)
        TAILQ_REMOVE(&unstored, job, in_list);
    return job;
}

static int store_again(struct job *job, struct error *err)
{
    int r = records_save_ends(&job, 1, err);
    if (r >= 0) {
        metric_add(&unstored_jobs, 0, -1);
        publish(job);
    }
    return r;
}

static int64_t retry_unstored(__attribute__((unused)) bool was_woken)
{
    static int64_t pause_ms;
    struct job *job = take_unstored();
    struct error err;
    if (!job || store_again(job, &err) >= 0) {
        pause_ms = 0;
        return job ? 0 : NEVER;
    }
    /* It goes to the back, so that one too large for the room that is left holds up no other. */
    LOCK(&lock);
    TAILQ_INSERT_TAIL(&unstored, job, in_list);
    pause_ms = MIN(MAX(2 * pause_ms, MIN_STORE_RETRY_MS), MAX_STORE_RETRY_MS);
    return deadline_in_ms(pause_ms);
}

/* The service's own start and stop */

int lifecycle_start(struct error *err)
{
    int r = thread_pool_start(err);
    if (r >= 0)
        r = periodic_task_start(&room_check, err);
    return r < 0 ? r : periodic_task_start(&store_retry, err);
}

void lifecycle_begin_serving(void)
{
    LOCK(&lock);
    service = SERVICE_SERVING;
    start_jobs();
}

/* What becomes of a waiting job once the time to drain is up. Needs `lock`. */
static void turn_away(struct job *job, __attribute__((unused)) const void *nothing)
{
    if (!job->queue->survives_restart) {
        stop_job(job, STATUS_INTERRUPTED);
        return;
    }
    LOCK(&job->lock);
    job->left_for_restart = true;
    job_announce(job);
}

static void wait_until_drained(int64_t deadline)
{
    while (!scheduler_is_drained() && wait_until(&job_left, &lock, deadline)) {
    }
}

void jobs_drain(int64_t deadline)
{
    LOCK(&lock);
    if (service != SERVICE_SERVING)
        return;
    service = SERVICE_DRAINING;
    scheduler_begin_drain();
    start_jobs();
    wait_until_drained(deadline);

    service = SERVICE_STOPPED;
    scheduler_visit_waiting(turn_away, NULL);
    for (struct job *job = TAILQ_FIRST(&running); job; job = TAILQ_NEXT(job, in_list))
        stop_job(job, STATUS_INTERRUPTED);
    /* This waits until the time is up, because it also cuts short the calls of /analyze. */
    if (!scheduler_is_drained())
        analysis_abort();
    wait_until_drained(NEVER);
}

void lifecycle_stop(void)
{
    thread_pool_stop();
    periodic_task_stop(&room_check);
    periodic_task_stop(&store_retry);
    struct error err;
    for (struct job *job; (job = take_unstored());)
        if (store_again(job, &err) < 0)
            log_error("the end of %s is lost: %s", job->id, err.message);
    {
        LOCK(&lock);
        scheduler_clear();
        service = SERVICE_STARTING;
        is_checking_room = false;
    }
    registry_clear();
}
