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
 * With a shared store, an asynchronous job is only stored when it is admitted, and its life goes on
 * at whichever replica claims it. There a ticket (shared/claims.c) goes through WAITING in its
 * stead, and the job takes the ticket's place in RUNNING. If it needs the model's verdict first, it
 * is WAITING until that comes. A job can then leave FINISHING with no end stored or shown: it is
 * let go, to the queue or to whoever ends it. That happens to a claimed job that is interrupted
 * before its start, and to any job whose write the store's fence has refused.
 *
 * `lock` guards the states, and all of queue/. It is taken before a job's own lock, and is never
 * held while a program runs or the store is written. */
#include "jobs/lifecycle.h"

#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "analysis/act_judge.h"
#include "analysis/analysis.h"
#include "base/alloc.h"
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
#include "jobs/shared/claims.h"
#include "jobs/shared/follow.h"
#include "jobs/shared/upkeep.h"
#include "jobs/summary.h"
#include "jobs/thread_pool.h"
#include "jobs/tool_calls.h"
#include "nodes/nodes.h"
#include "store/store.h"

enum { MAX_JOBS_PER_COMMIT = 256 };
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
static struct job_list tickets = TAILQ_HEAD_INITIALIZER(tickets); /* those that wait */
static _Atomic bool has_shared_backlog;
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
static void redeem_in_background(void *argument);
static void leave_queue(struct job *job);
static void finish(struct job *const *jobs, size_t count);
static void finish_later(struct job *job);
static void turn_away(struct job *job, const void *nothing);

/* 1. Admit */

static int check_store(struct job *const *jobs, size_t count, struct error *err)
{
    if (!store_is_shared())
        return store_is_writable()
                   ? 0
                   : refuse(err, ERROR_UNAVAILABLE,
                            "the data directory cannot be written, so no job can be kept; "
                            "jobs are taken again as soon as there is room");
    const struct lease lease = nodes_lease();
    int r = nodes_check_lease(err);
    if (r < 0)
        return r;
    if (!store_is_writable())
        return refuse(err, ERROR_UNAVAILABLE,
                      "the database is unavailable or full, so no job can be kept; "
                      "jobs are taken again as soon as it can be written");
    int64_t number = jobs[0]->number;
    if (!lease.id || number % NODE_SLOTS != lease.slot || number <= lease.last_job_number)
        return refuse(err, ERROR_UNAVAILABLE, "this replica has just taken a new lease; try again");
    for (size_t i = 0; i < count; i++)
        jobs[i]->lease = jobs[i]->async && !jobs[i]->host ? 0 : lease.id;
    return 0;
}

/* Needs `lock`. */
static int check_serving(struct error *err)
{
    if (service == SERVICE_SERVING)
        return 0;
    return as_failure(error_set(err, ERROR_UNAVAILABLE, ESHUTDOWN, NULL,
                                "the service is stopping and takes no new jobs"));
}

/* The database is asked only if the job would have to wait, and jobs wait in the shared queue too.
 */
static int check_shared_places(struct job *first, struct error *err)
{
    if (!has_shared_backlog)
        return 0;
    struct queue_bound bound;
    {
        LOCK(&lock);
        if (scheduler_could_start_at_once(first))
            return 0;
        bound = scheduler_bound(first);
    }
    int r = store_queue_has_place(first->caller.owner, bound, err);
    return r ? r : scheduler_refuse_as_full(err);
}

static int take_place(struct job *first, size_t count, struct job_queue **ret, struct error *err)
{
    LOCK(&lock);
    int r = check_serving(err);
    if (r >= 0)
        r = scheduler_check_room(first, err);
    if (r >= 0)
        *ret = scheduler_open_queue(first, count);
    return r;
}

/* A claimed job may have brought its verdict along. */
static void expect_verdict(struct job *job)
{
    if (is_judged_in_background(job) && !job->verdict)
        job->verdict_state = VERDICT_TO_REQUEST;
}

static void enqueue(struct job_queue *queue, struct job *const *jobs, size_t count)
{
    LOCK(&lock);
    for (size_t i = 0; i < count; i++) {
        jobs[i]->state = JOB_WAITING;
        expect_verdict(jobs[i]);
        scheduler_append(queue, jobs[i]);
    }
    /* While the jobs were NEW, they may have been cancelled or judged, or the service stopped. */
    for (size_t i = 0; i < count; i++) {
        if (jobs[i]->stop_as != STATUS_QUEUED)
            stop_job(jobs[i], jobs[i]->stop_as);
        else if (service == SERVICE_STOPPED || (jobs[i]->is_claimed && service != SERVICE_SERVING))
            turn_away(jobs[i], NULL);
        else if (jobs[i]->verdict && fail_if_blocked(jobs[i]))
            withdraw(jobs[i]);
    }
    request_verdicts(queue);
    start_jobs();
}

static int admit_to_shared_queue(struct job *const *jobs, size_t count, const struct claim *claim,
                                 struct error *err)
{
    struct queue_bound bound;
    {
        LOCK(&lock);
        int r = check_serving(err);
        if (r < 0)
            return r;
        bound = scheduler_bound(jobs[0]);
    }
    int r = records_save_submission(jobs, count, claim, bound, err);
    if (r < 0)
        return r;
    has_shared_backlog = true;
    claims_survey_now();
    for (size_t i = 0; i < count; i++) {
        jobs[i]->state = JOB_FINISHING;
        follow_begin(jobs[i]);
        job_return_request(jobs[i]);
    }
    return 0;
}

static int save_and_register(struct job *const *jobs, size_t count, const struct claim *claim,
                             struct error *err)
{
    auto_intake struct intake intake =
        jobs[0]->lease && jobs[0]->durable ? upkeep_begin_intake() : (struct intake){0};
    int r = records_save_submission(jobs, count, claim, (struct queue_bound){0}, err);
    intake.has_failed = r < 0 && err->kind == ERROR_UNAVAILABLE;
    for (size_t i = 0; r >= 0 && i < count; i++)
        registry_add(jobs[i]);
    return r;
}

static int admit_here(struct job *const *jobs, size_t count, const struct claim *claim,
                      struct error *err)
{
    struct job_queue *queue = NULL;
    int r = check_shared_places(jobs[0], err);
    if (r >= 0)
        r = take_place(jobs[0], count, &queue, err);
    if (r >= 0 && (r = save_and_register(jobs, count, claim, err)) < 0) {
        LOCK(&lock);
        scheduler_discard_queue(queue);
        (void)pthread_cond_broadcast(&job_left);
    }
    if (r < 0)
        return r;
    /* Its caller has nothing else to do, and a job that is blocked need not wait for a worker. */
    if (jobs[0]->run_by_caller)
        judge_by_rules(jobs[0]);
    enqueue(queue, jobs, count);
    return 0;
}

int lifecycle_admit(struct job *const *jobs, size_t count, const struct claim *claim,
                    struct error *err)
{
    /* Replicas can count a key's jobs against its ceiling only by their rows. */
    bool is_counted = store_is_shared() && jobs[0]->caller.max_running;
    for (size_t i = 0; i < count; i++)
        jobs[i]->durable = jobs[i]->async || jobs[i]->has_tools || claim->key || is_counted;
    int r = check_store(jobs, count, err);
    if (r >= 0)
        r = store_is_shared() && !jobs[0]->lease ? admit_to_shared_queue(jobs, count, claim, err)
                                                 : admit_here(jobs, count, claim, err);
    if (r < 0 && r != -EEXIST)
        metric_add(&refusals, err->kind != ERROR_BUSY, 1);
    return r;
}

static void queue_admitted(struct job *const *jobs, size_t count)
{
    struct job_queue *queue = NULL;
    {
        LOCK(&lock);
        queue = scheduler_open_queue(jobs[0], count);
    }
    enqueue(queue, jobs, count);
}

void lifecycle_readmit(struct job *const *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        registry_add(jobs[i]);
    queue_admitted(jobs, count);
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
    /* It goes back to the shared queue with its verdict, since another replica may have room. */
    if (job->is_claimed && job->state == JOB_WAITING)
        stop_job(job, STATUS_INTERRUPTED);

    struct tenant *tenant = job->tenant;
    struct job *next = TAILQ_FIRST(&tenant->verdict_backlog);
    if (next)
        TAILQ_REMOVE(&tenant->verdict_backlog, next, in_verdict_backlog);
    else if (tenant->verdicts_in_progress-- == MAX_VERDICTS_PER_TENANT)
        start_jobs(); /* Its tickets have waited for this. */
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
        if (job->is_ticket) {
            TAILQ_REMOVE(&tickets, job, in_registry);
            thread_pool_run(redeem_in_background, job);
        } else if (job->run_by_caller) {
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

/* Tickets, which wait in the stead of the shared queue's jobs */

static bool stands_for(const struct job *ticket, const struct queue_offer *offer)
{
    return !strcmp(ticket->caller.owner, offer->owner) && ticket->is_bulk == offer->is_bulk &&
           ticket->is_fallback == offer->is_fallback &&
           ticket->needs[RESOURCE_MEMORY] == offer->memory &&
           ticket->needs[RESOURCE_DESCRIPTORS] == offer->descriptors;
}

/* These three need `lock`. */

static void drop_ticket(struct job *ticket)
{
    TAILQ_REMOVE(&tickets, ticket, in_registry);
    scheduler_withdraw(ticket);
    scheduler_forget(ticket);
    job_release(ticket);
}

static void issue_tickets(const struct queue_offer *offer)
{
    struct job_queue *queue = NULL;
    for (int64_t i = 0; i < offer->count; i++) {
        struct job *ticket = job_allocate(0);
        (void)snprintf(ticket->caller.owner, sizeof ticket->caller.owner, "%s", offer->owner);
        ticket->is_ticket = ticket->async = true;
        ticket->is_bulk = offer->is_bulk;
        ticket->is_fallback = offer->is_fallback;
        ticket->analysis = ANALYSIS_OFF;
        ticket->needs[RESOURCE_MEMORY] = offer->memory;
        ticket->needs[RESOURCE_DESCRIPTORS] = offer->descriptors;
        ticket->created_at = job_clock();
        ticket->state = JOB_WAITING;
        queue = queue ? queue : scheduler_open_queue(ticket, (size_t)offer->count);
        scheduler_append(queue, ticket);
        TAILQ_INSERT_TAIL(&tickets, ticket, in_registry);
    }
}

/* Tickets that are still good keep their turn, and their offer gets no more until they are used. */
static void match_tickets(struct queue_offer *offers, size_t count)
{
    auto_free bool *has_tickets = xcalloc(count + 1, sizeof *has_tickets);
    for (struct job *ticket = TAILQ_FIRST(&tickets), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, in_registry);
        size_t i = 0;
        while (i < count && !stands_for(ticket, &offers[i]))
            i++;
        has_tickets[i] = true;
        if (i == count || offers[i].count-- <= 0)
            drop_ticket(ticket);
    }
    for (size_t i = 0; i < count; i++)
        if (!has_tickets[i])
            issue_tickets(&offers[i]);
}

void lifecycle_offer(struct queue_offer *offers, size_t count)
{
    LOCK(&lock);
    if (service != SERVICE_SERVING)
        return;
    has_shared_backlog = count > 0;
    match_tickets(offers, count);
    start_jobs();
}

/* Others have emptied the key's queue, or are claiming from it, so its other tickets would fail
 * too. */
static void drop_tickets_like(const struct job *failed)
{
    LOCK(&lock);
    for (struct job *ticket = TAILQ_FIRST(&tickets), *next; ticket; ticket = next) {
        next = TAILQ_NEXT(ticket, in_registry);
        if (!strcmp(ticket->caller.owner, failed->caller.owner))
            drop_ticket(ticket);
    }
    claims_survey_soon();
}

/* Returns false if the job must wait for its verdict, and so needs no worker yet. */
static bool take_over(struct job *ticket, struct job *job)
{
    LOCK(&lock);
    if (TAILQ_EMPTY(&ticket->queue->waiting))
        claims_survey_now();
    if (ticket->stop_as != STATUS_QUEUED || service != SERVICE_SERVING)
        job_signal_stop(job, STATUS_INTERRUPTED);
    expect_verdict(job);
    if (job->verdict_state == VERDICT_TO_REQUEST && job->analysis != ANALYSIS_ADVISE)
        return false;
    scheduler_pass_on(ticket, job);
    TAILQ_REMOVE(&running, ticket, in_list);
    TAILQ_INSERT_TAIL(&running, job, in_list);
    job->state = JOB_RUNNING;
    request_verdict(job);
    start_jobs();
    return true;
}

static void redeem_in_background(void *argument)
{
    auto_job struct job *ticket = argument;
    auto_job struct job *job = claims_redeem(ticket);
    if (job && take_over(ticket, job)) {
        run_in_background(job);
        return;
    }
    if (job)
        queue_admitted(&job, 1);
    else
        drop_tickets_like(ticket);
    leave_queue(ticket);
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
 * store cannot be written, an asynchronous job waits here. Any job waits while other replicas run
 * as many of its key's jobs as the key may have. */
static int record_start(struct runner *runner, int64_t *ret_time, struct error *err)
{
    struct job *job = runner->job;
    for (;;) {
        *ret_time = job_clock();
        int r = job->durable ? records_save_start(job, *ret_time, err) : 0;
        if (r >= 0 || !(err->kind == ERROR_BUSY || (job->async && err->kind == ERROR_UNAVAILABLE)))
            return r;
        check_hangup(runner);
        if (job_wait_for_stop(job, deadline_in_ms(MIN_STORE_RETRY_MS)))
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
    int r = record_start(runner, &started_at, err);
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

static bool must_let_go(const struct job *job)
{
    return job->is_fenced ||
           (job->is_claimed && job->status == STATUS_QUEUED && job->stop_as == STATUS_INTERRUPTED);
}

/* Returns false if the job must wait for its verdict, and then for a worker again. */
static bool run(struct runner *runner)
{
    struct job *job = runner->job;
    fill_outcome(runner);
    {
        LOCK(&lock);
        if (job->verdict_state == VERDICT_REQUESTED && job->stop_as != STATUS_CANCELLED &&
            !must_let_go(job)) {
            release_worker(job);
            job->state = JOB_AWAITING_VERDICT;
            job->queue->awaiting_verdict++;
            start_jobs();
            return false;
        }
    }
    finish(&job, 1);
    return true;
}

static void run_in_background(void *job)
{
    (void)run(&(struct runner){.job = job});
}

bool lifecycle_attend(struct job *job, const struct hangup *hangup)
{
    struct runner runner = {.job = job, .hangup = hangup};
    /* A caller that is to run its job stays after a hang-up, because the job may have been given a
     * worker just before it was cancelled. It need not wait for the end to be stored. */
    bool has_run = false;
    while (!runner.hung_up || (job->run_by_caller && !has_run)) {
        int64_t deadline = hangup ? deadline_in_ms(HANGUP_CHECK_MS) : NEVER;
        enum job_news news = job_wait_for_news(job, deadline);
        if (news == NEWS_ELSEWHERE)
            news = job_wait(job, deadline) || now_us() < deadline ? NEWS_ANSWER : NEWS_NONE;
        if (news == NEWS_ANSWER)
            break;
        if (news == NEWS_WORKER)
            has_run = run(&runner);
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
        while (job->is_getting_row)
            (void)wait_until(&job->changed, &job->lock, NEVER);
        job->finished_at = job_clock();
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
    /* A replica shows no end yet, since another may store a different one first. */
    if (!job->lease)
        show_end(job, false);
}

/* Answers those who wait for such a replica's job, because the replica stops. */
static void give_up_showing(struct job *job)
{
    LOCK(&job->lock);
    job->unstored = true;
    job_announce(job);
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

/* The scheduler goes first, since it looks at the host, which its release may free. */
static void leave_queue_and_host(struct job *job)
{
    if (job->queue)
        leave_queue(job);
    if (job->host)
        job->host->release(job->host);
}

/* Takes jobs out of the registry, whose references pass to the caller, and from this lease. */
static void give_up(struct job *const *jobs, size_t count)
{
    auto_free struct queue_release *releases = xcalloc(count, sizeof *releases);
    auto_intake struct intake intake = upkeep_begin_intake();
    for (size_t i = 0; i < count; i++) {
        struct job *job = job_retain(jobs[i]);
        registry_remove(job);
        if (job->is_fenced)
            nodes_renew_now();
        LOCK(&job->lock);
        releases[i] = (struct queue_release){job->number, job->lease, job->verdict};
    }
    upkeep_release(releases, count);
}

/* Whoever still has a handle on a job that was given up follows it through the store. */
static void show_elsewhere(struct job *job)
{
    follow_begin(job);
    job_return_request(job);
    job_release(job);
}

static void let_go(struct job *const *jobs, size_t count)
{
    give_up(jobs, count);
    for (size_t i = 0; i < count; i++) {
        leave_queue_and_host(jobs[i]);
        show_elsewhere(jobs[i]);
    }
}

static void count_end(const struct job *job)
{
    metric_add(&ended_jobs, (int)job->outcome.status - STATUS_SUCCEEDED, 1);
}

/* Such a job's end can make another job of the shared queue ready, or mark others to be ended. */
static void wake_shared_queue(const struct job *job)
{
    bool stops_on_failure = job->defaults && job->defaults->options.stop_on_failure;
    if (job->lease && (stops_on_failure || job->caller.max_running))
        claims_survey_now();
    if (job->lease && stops_on_failure && !job_has_passed(job))
        upkeep_wake();
}

static void store_and_publish(struct job *const *jobs, size_t count)
{
    struct error err;
    bool is_stored = records_save_ends(jobs, count, &err) >= 0;
    if (!is_stored)
        log_error("cannot store the end of %s yet: %s", jobs[0]->id, err.message);

    for (size_t i = 0; i < count; i++) {
        struct job *job = jobs[i];
        if (job->is_fenced) {
            let_go(&job, 1);
            continue;
        }
        count_end(job);
        leave_queue_and_host(job);
        if (is_stored) {
            wake_shared_queue(job);
            publish(job);
            continue;
        }
        metric_add(&unstored_jobs, 0, 1);
        publish_unstored(job);
        LOCK(&lock);
        if (service == SERVICE_STOPPED)
            give_up_showing(job);
        if (TAILQ_EMPTY(&unstored))
            periodic_task_wake(&store_retry);
        TAILQ_INSERT_TAIL(&unstored, job, in_list);
    }
}

static void finish(struct job *const *jobs, size_t count)
{
    struct job *ending[MAX_JOBS_PER_COMMIT], *leaving[MAX_JOBS_PER_COMMIT];
    size_t ending_count = 0, leaving_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (must_let_go(jobs[i])) {
            leaving[leaving_count++] = jobs[i];
        } else {
            make_record(jobs[i]);
            ending[ending_count++] = jobs[i];
        }
    }
    if (leaving_count)
        let_go(leaving, leaving_count);
    if (ending_count)
        store_and_publish(ending, ending_count);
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

int lifecycle_end_unheld(struct job *const *jobs, size_t count, struct error *err)
{
    int r = records_save_ends(jobs, count, err);
    if (r < 0)
        return r;
    for (size_t i = 0; i < count; i++)
        if (!jobs[i]->is_fenced)
            count_end(jobs[i]);
    callbacks_wake();
    claims_survey_now();
    return 0;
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
    if (r < 0)
        return r;
    metric_add(&unstored_jobs, 0, -1);
    if (job->is_fenced) {
        give_up(&job, 1);
        show_elsewhere(job);
    } else {
        publish(job);
    }
    return 0;
}

void lifecycle_resume(void)
{
    claims_survey_now();
    periodic_task_wake(&store_retry);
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
    claims_survey_now();
}

static void interrupt(struct job *job, __attribute__((unused)) const void *nothing)
{
    stop_job(job, STATUS_INTERRUPTED);
}

static void interrupt_if_claimed(struct job *job, const void *nothing)
{
    if (job->is_claimed)
        interrupt(job, nothing);
}

/* The fence refuses the end of each job that has a row. One without a row can have no other end. */
void lifecycle_lose_lease(void)
{
    LOCK(&lock);
    match_tickets(NULL, 0);
    scheduler_visit_waiting(interrupt, NULL);
    for (struct job *job = TAILQ_FIRST(&running); job; job = TAILQ_NEXT(job, in_list))
        interrupt(job, NULL);
}

/* What becomes of a waiting job once the time to drain is up. Needs `lock`. */
static void turn_away(struct job *job, __attribute__((unused)) const void *nothing)
{
    if (!job->queue->survives_restart || job->is_claimed) {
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
    match_tickets(NULL, 0);
    scheduler_visit_waiting(interrupt_if_claimed, NULL);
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
    for (struct job *job = TAILQ_FIRST(&unstored); job; job = TAILQ_NEXT(job, in_list))
        give_up_showing(job);
    follow_stop();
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
