#include "jobs/scheduler.h"

#include <inttypes.h>

#include "analysis/analysis.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/metrics.h"
#include "jobs/ending.h"
#include "jobs/gate.h"
#include "jobs/lanes.h"
#include "jobs/reservations.h"
#include "jobs/runner.h"

/* How far a batch's verdicts may be ahead of its runs, and in `advise` mode, behind them. */
enum { VERDICT_WINDOW = 32 };

enum state { STATE_STARTING, STATE_SERVING, STATE_DRAINING, STATE_STOPPED };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_left = PTHREAD_COND_INITIALIZER;
static enum state state;
static int64_t cores;
static struct job_list working_jobs = TAILQ_HEAD_INITIALIZER(working_jobs);

static struct {
    _Atomic int64_t places; /* lanes in which a job has yet to start */
    _Atomic int64_t working;
    int64_t paced;
    size_t unfinished, parkable;
    size_t waiting_for_no_worker;
} load;

static int64_t read_places(__attribute__((unused)) int series)
{
    return load.places;
}

static int64_t read_working(__attribute__((unused)) int series)
{
    return load.working;
}

METRIC(queue_depth, .name = "cordon_queue_depth", .type = METRIC_GAUGE, .read = read_places,
       .help = "Places taken in the queue; a batch takes one.");
METRIC(running, .name = "cordon_jobs_running", .type = METRIC_GAUGE, .read = read_working,
       .help = "Jobs that hold a worker.");

/* Leaving the lane */

static void ask_for_verdicts(const struct lane *lane)
{
    struct job *job = TAILQ_FIRST(&lane->waiting);
    for (int i = 0; job && i < VERDICT_WINDOW; i++, job = TAILQ_NEXT(job, in_line)) {
        if (job->verdict_stage == VERDICT_TO_ASK && job->stop_as == STATUS_QUEUED) {
            job->verdict_stage = VERDICT_ASKED;
            gate_ask(job);
        }
    }
}

static void stop_waiting(struct job *job, enum stage next)
{
    lane_remove(job);
    job->stage = next;
    load.parkable -= job->lane->parks;
    load.waiting_for_no_worker -= job->takes_no_worker;
    load.places -= TAILQ_EMPTY(&job->lane->waiting);
}

/* Ends a waiting job whose outcome has been filled. */
static void withdraw(struct job *job)
{
    stop_waiting(job, STAGE_ENDING);
    reservation_forget(job);
    ending_defer(job);
}

static void stop(struct job *job, enum status status)
{
    if (job->stage >= STAGE_RAN)
        return;
    job_signal_stop(job, status);
    if (job->stage == STAGE_WAITING) {
        job_fail_as_stopped(job);
        withdraw(job);
    }
}

static void cancel_rest_after(const struct job *failed)
{
    for (struct job *job; (job = TAILQ_FIRST(&failed->lane->waiting));) {
        outcome_fail(&job->outcome, STATUS_CANCELLED, NOT_RUN_AFTER_FAILURE);
        withdraw(job);
    }
}

/* Workers */

static bool is_parked(const struct job *job)
{
    return state >= STATE_DRAINING && job->lane->parks;
}

/* Memory aside, for the job at the front of its lane. */
static bool may_start(const struct job *job)
{
    const struct lane *lane = job->lane;
    int64_t ceiling = job->caller.max_running;
    bool judged = job->verdict_stage == VERDICT_NOT_AWAITED || job->analysis == ANALYSIS_ADVISE;
    /* One at a time, so that which jobs a failure cancels does not depend on timing. */
    bool in_order = !lane->behind && !(lane->stop_on_failure && lane->working);
    bool has_worker = job->takes_no_worker || load.working < config.workers;
    return has_worker && judged && in_order && lane->ran < VERDICT_WINDOW && !is_parked(job) &&
           (!job->paced || load.paced < cores) && (!ceiling || lane->party->working < ceiling);
}

static bool claim_memory(struct job *job)
{
    return may_start(job) && reservation_take(job);
}

static void count_worker(const struct job *job, int change)
{
    load.working += job->takes_no_worker ? 0 : change;
    load.paced += job->paced ? change : 0;
    job->lane->working += change;
    job->lane->party->working += change;
}

static void give_worker(struct job *job)
{
    ask_for_verdicts(job->lane);
    lane_end_turn(job->lane);
    stop_waiting(job, STAGE_WORKING);
    TAILQ_INSERT_TAIL(&working_jobs, job, in_line);
    count_worker(job, 1);
    ask_for_verdicts(job->lane);
    runner_begin(job);
}

static void dispatch(void)
{
    while (state != STATE_STARTING &&
           (load.working < config.workers || load.waiting_for_no_worker)) {
        struct job *job = reservation_creditor();
        if (!job || !claim_memory(job))
            job = lanes_find(claim_memory);
        if (!job)
            return;
        give_worker(job);
    }
}

static void take_worker_back(struct job *job)
{
    TAILQ_REMOVE(&working_jobs, job, in_line);
    count_worker(job, -1);
    reservation_give_back(job);
    lane_leave_host(job->lane);
    enum status status = job->outcome.status;
    if (job->lane->stop_on_failure && status != STATUS_SUCCEEDED && status != STATUS_CANCELLED)
        cancel_rest_after(job);
}

static void on_memory_returned(void)
{
    LOCK(&lock);
    dispatch();
}

/* Admission */

static struct lane *open_lane(const struct job *first, size_t count)
{
    struct lane *lane = lane_open(party_of(first->caller.owner));
    lane->unfinished = count;
    lane->parks = first->async && !first->host;
    lane->stop_on_failure = first->defaults && first->defaults->terms.stop_on_failure;
    load.places++;
    load.unfinished += count;
    load.parkable += lane->parks ? count : 0;
    return lane;
}

/* Such a job needs no place in the queue, which may have none at all. */
static bool could_start_at_once(const struct job *job)
{
    return load.working + load.places < config.workers && reservation_is_possible(job) &&
           (!job->paced || load.paced < cores) && !(job->host && lanes_have_host(job->host));
}

int scheduler_admit(const struct job *first, size_t count, struct lane **ret, struct error *err)
{
    LOCK(&lock);
    int64_t ceiling = first->caller.max_running;
    if (state != STATE_SERVING)
        return refuse(err, ERROR_UNAVAILABLE, "the service is stopping and takes no new jobs");
    if (ceiling && party_of(first->caller.owner)->lane_count >= ceiling)
        return refuse(err, ERROR_BUSY,
                      "this key may have %" PRId64 " unfinished at once (--max-running); "
                      "try again when one of its jobs has ended",
                      ceiling);
    if (load.places >= config.queue && !could_start_at_once(first))
        return refuse(err, ERROR_BUSY,
                      "the queue of %" PRId64 " waiting jobs is full (--queue); try again shortly",
                      config.queue);
    *ret = open_lane(first, count);
    return 0;
}

struct lane *scheduler_readmit(const struct job *first, size_t count)
{
    LOCK(&lock);
    return open_lane(first, count);
}

void scheduler_revoke(struct lane *lane)
{
    LOCK(&lock);
    load.places--;
    load.unfinished -= lane->unfinished;
    load.parkable -= lane->parks ? lane->unfinished : 0;
    lane_close(lane);
    (void)pthread_cond_broadcast(&job_left);
}

/* What becomes of a waiting job once the time to drain is up. */
static void turn_away(struct job *job)
{
    if (!job->lane->parks) {
        stop(job, STATUS_INTERRUPTED);
        return;
    }
    LOCK(&job->lock);
    job->parked = true;
    job_announce(job);
}

void scheduler_enqueue(struct lane *lane, struct job *const *jobs, size_t count)
{
    LOCK(&lock);
    if (jobs[0]->host)
        lane_join_host(lane, jobs[0]->host);
    for (size_t i = 0; i < count; i++) {
        jobs[i]->stage = STAGE_WAITING;
        jobs[i]->verdict_stage = gate_judges_aside(jobs[i]) ? VERDICT_TO_ASK : VERDICT_NOT_AWAITED;
        load.waiting_for_no_worker += jobs[i]->takes_no_worker;
        lane_append(lane, jobs[i]);
    }
    for (size_t i = 0; i < count; i++) {
        if (jobs[i]->stop_as != STATUS_QUEUED)
            stop(jobs[i], jobs[i]->stop_as);
        else if (state == STATE_STOPPED)
            turn_away(jobs[i]);
        else if (jobs[i]->verdict && gate_stops(jobs[i]))
            withdraw(jobs[i]);
    }
    ask_for_verdicts(lane);
    dispatch();
}

/* A job's life */

void scheduler_cancel(struct job *job)
{
    LOCK(&lock);
    bool was_waiting = job->stage == STAGE_WAITING;
    stop(job, STATUS_CANCELLED);
    if (was_waiting) {
        ask_for_verdicts(job->lane);
        dispatch();
    }
}

void scheduler_judged(struct job *job)
{
    LOCK(&lock);
    job->verdict_stage = VERDICT_NOT_AWAITED;
    if (job->stage == STAGE_RAN) {
        job->stage = STAGE_ENDING;
        job->lane->ran--;
        ending_defer(job);
    } else if (job->stage == STAGE_WAITING && !is_parked(job) && !job->lane->stop_on_failure &&
               gate_stops(job)) {
        /* With stop_on_failure it fails only in its turn, after the jobs before it. */
        withdraw(job);
        ask_for_verdicts(job->lane);
    }
    dispatch();
}

bool scheduler_ran(struct job *job)
{
    LOCK(&lock);
    if (job->verdict_stage != VERDICT_ASKED || job->stop_as == STATUS_CANCELLED)
        return true;
    take_worker_back(job);
    job->stage = STAGE_RAN;
    job->lane->ran++;
    dispatch();
    return false;
}

void scheduler_leave(struct job *job)
{
    LOCK(&lock);
    if (job->stage == STAGE_WORKING)
        take_worker_back(job);
    job->stage = STAGE_ENDING;
    struct lane *lane = TAKE(job->lane);
    if (--lane->unfinished == 0)
        lane_close(lane);
    load.unfinished--;
    (void)pthread_cond_broadcast(&job_left);
    dispatch();
}

/* Start and stop */

void scheduler_start(void)
{
    LOCK(&lock);
    cores = core_count();
    memory_budget.on_room = on_memory_returned;
    state = STATE_SERVING;
    dispatch();
}

static void await_idleness(int64_t deadline)
{
    while (load.unfinished > load.parkable && wait_until(&job_left, &lock, deadline)) {
    }
}

static bool is_yet_to_turn_away(struct job *job)
{
    return !job->parked;
}

static void stop_everything(void)
{
    for (struct job *job; (job = lanes_find(is_yet_to_turn_away));) {
        for (struct job *next; job; job = next) {
            next = TAILQ_NEXT(job, in_line);
            turn_away(job);
        }
    }
    for (struct job *job = TAILQ_FIRST(&working_jobs); job; job = TAILQ_NEXT(job, in_line))
        stop(job, STATUS_INTERRUPTED);
}

void scheduler_drain(int64_t deadline)
{
    LOCK(&lock);
    if (state != STATE_SERVING)
        return;
    state = STATE_DRAINING;
    if (reservation_creditor() && is_parked(reservation_creditor()))
        reservation_forget(reservation_creditor());
    dispatch();
    await_idleness(deadline);

    state = STATE_STOPPED;
    stop_everything();
    /* Only once the time is up, for this also cuts short the calls of /analyze. */
    if (load.unfinished > load.parkable)
        analysis_abort();
    await_idleness(NEVER);
}

void scheduler_stop(void)
{
    LOCK(&lock);
    lanes_clear();
    load.places = 0;
    load.unfinished = load.parkable = 0;
    state = STATE_STARTING;
}
