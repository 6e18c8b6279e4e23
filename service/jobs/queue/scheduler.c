/* Every shared bound here is soft in the same way. A tenant that is alone may use all of it, and a
 * tenant that has less than an equal share may go past it. So nobody has to be stopped to make room
 * for a newcomer. The exception is --workers, which is a hard bound where it is set. */
#include "jobs/queue/scheduler.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/metrics.h"
#include "jobs/queue/reservations.h"

/* The bounds without --workers. A few jobs to a core hide the gaps in each one's use of it. Jobs
 * that sleep cost only a thread and memory, so there may be many more of them. */
enum { COMPUTING_PER_CORE = 4, RUNNING_PER_CORE = 128 };

static SLIST_HEAD(, tenant) tenants;
static TAILQ_HEAD(, tenant) turns = TAILQ_HEAD_INITIALIZER(turns); /* those with a job waiting */
static TAILQ_HEAD(, job_queue) hosted = TAILQ_HEAD_INITIALIZER(hosted); /* in order of arrival */

static struct load load;
static int64_t workers_awaited; /* `load` counts these too, so that no new job takes them. */
static int64_t active_tenants;  /* those with an unfinished job */
static size_t unfinished, waiting_on_disk;
static bool is_draining;

METRIC(queue_depth, .name = "cordon_queue_depth", .type = METRIC_GAUGE,
       .help = "Places taken in the queue; a batch takes one.");
METRIC(workers_in_use, .name = "cordon_jobs_running", .type = METRIC_GAUGE,
       .help = "Jobs that hold a worker, or wait to get theirs back after a tool call.");

METRIC(commands_held_back, .name = "cordon_commands_held_back", .type = METRIC_GAUGE,
       .help = "Commands that have woken, and are stopped until one of --workers is free.");

static int64_t places_taken(void)
{
    return queue_depth.series[0].value;
}

static void count_place(struct tenant *tenant, int change)
{
    tenant->places += change;
    metric_add(&queue_depth, 0, change);
}

/* Tenants and their shares */

static struct tenant *tenant_of(const char *owner)
{
    struct tenant *tenant = SLIST_FIRST(&tenants);
    while (tenant && strcmp(tenant->owner, owner) != 0)
        tenant = SLIST_NEXT(tenant, in_all);
    if (!tenant) {
        tenant = NEW(struct tenant);
        (void)snprintf(tenant->owner, sizeof tenant->owner, "%s", owner);
        TAILQ_INIT(&tenant->turns);
        TAILQ_INIT(&tenant->verdict_backlog);
        SLIST_INSERT_HEAD(&tenants, tenant, in_all);
    }
    return tenant;
}

/* Whether a tenant that has `own` of something may have one more, when all together have `total`.
 */
static bool is_within_share(const struct tenant *tenant, int64_t own, int64_t total, int64_t bound)
{
    int64_t sharers = active_tenants + (tenant->queue_count == 0);
    return total < bound || own < (bound + sharers - 1) / sharers;
}

static bool has_free_worker(const struct tenant *tenant)
{
    if (config.workers)
        return load.workers < config.workers;
    int64_t cores = core_count();
    return is_within_share(tenant, tenant->load.workers, load.workers, RUNNING_PER_CORE * cores) &&
           is_within_share(tenant, tenant->load.computing, load.computing,
                           COMPUTING_PER_CORE * cores);
}

/* More would only slow each other down, and make a grader's timings uneven. */
static bool has_core_for_bulk_job(const struct tenant *tenant)
{
    return tenant->load.computing_bulk < core_count();
}

static struct job_queue *first_queue_of(const struct job_host *host)
{
    struct job_queue *queue = TAILQ_FIRST(&hosted);
    while (queue && queue->host != host)
        queue = TAILQ_NEXT(queue, in_hosted);
    return queue;
}

/* Admission */

static int64_t spare_workers(void)
{
    return MAX(config.workers ? config.workers - load.workers
                              : (int64_t)COMPUTING_PER_CORE * core_count() - load.computing,
               0);
}

struct queue_bound scheduler_bound(const struct job *job)
{
    /* Jobs that are about to be claimed by this replica need no places. */
    return (struct queue_bound){config.queue + (job->lease ? 0 : spare_workers()), places_taken(),
                                tenant_of(job->caller.owner)->places};
}

int scheduler_refuse_at_ceiling(int64_t max_running, struct error *err)
{
    return refuse(err, ERROR_BUSY,
                  "this key may have %" PRId64 " unfinished at once (--max-running); "
                  "try again when one of its jobs has ended",
                  max_running);
}

int scheduler_refuse_as_full(struct error *err)
{
    return refuse(err, ERROR_BUSY,
                  "the queue of %" PRId64 " waiting jobs is full (--queue); try again shortly",
                  config.queue);
}

/* Jobs that have a place count as running here, since they may only be waiting for their verdicts.
 */
bool scheduler_could_start_at_once(struct job *job)
{
    job->tenant = tenant_of(job->caller.owner);
    return places_taken() < spare_workers() && has_free_worker(job->tenant) &&
           reservation_is_possible(job) && (!job->is_bulk || has_core_for_bulk_job(job->tenant)) &&
           !(job->host && first_queue_of(job->host));
}

int scheduler_check_room(struct job *first, struct error *err)
{
    struct tenant *tenant = first->tenant = tenant_of(first->caller.owner);
    int64_t ceiling = first->caller.max_running;
    /* A shared store counts a key's jobs on all replicas, as they are stored. */
    if (ceiling && !first->lease && tenant->queue_count >= ceiling)
        return scheduler_refuse_at_ceiling(ceiling, err);
    /* Shares shrink as tenants arrive, but the places that were taken stay taken. The second test
     * keeps the queue bounded however many arrive. */
    bool has_place = is_within_share(tenant, tenant->places, places_taken(), config.queue) &&
                     (places_taken() < 2 * config.queue || !tenant->places);
    return has_place || scheduler_could_start_at_once(first) ? 0 : scheduler_refuse_as_full(err);
}

struct job_queue *scheduler_open_queue(const struct job *first, size_t count)
{
    struct job_queue *queue = NEW(struct job_queue);
    *queue = (struct job_queue){
        .tenant = tenant_of(first->caller.owner),
        .unfinished = count,
        .stop_on_failure = first->defaults && first->defaults->options.stop_on_failure,
        .survives_restart = first->async && !first->host,
        .has_tickets = first->is_ticket,
    };
    TAILQ_INIT(&queue->waiting);
    active_tenants += queue->tenant->queue_count++ == 0;
    count_place(queue->tenant, !queue->has_tickets);
    unfinished += count;
    waiting_on_disk += queue->survives_restart ? count : 0;
    return queue;
}

/* Lets the next job of the same host start. */
static void leave_host(struct job_queue *queue)
{
    if (!queue->host)
        return;
    TAILQ_REMOVE(&hosted, queue, in_hosted);
    struct job_queue *next = first_queue_of(TAKE(queue->host));
    if (next)
        next->waits_for_earlier_call = false;
}

static void close_queue(struct job_queue *queue)
{
    leave_host(queue);
    active_tenants -= --queue->tenant->queue_count == 0;
    free(queue);
}

void scheduler_discard_queue(struct job_queue *queue)
{
    count_place(queue->tenant, -1);
    unfinished -= queue->unfinished;
    waiting_on_disk -= queue->survives_restart ? queue->unfinished : 0;
    close_queue(queue);
}

void scheduler_append(struct job_queue *queue, struct job *job)
{
    struct tenant *tenant = queue->tenant;
    if (job->host) {
        queue->waits_for_earlier_call = first_queue_of(job->host) != NULL;
        queue->host = job->host;
        TAILQ_INSERT_TAIL(&hosted, queue, in_hosted);
    }
    if (TAILQ_EMPTY(&tenant->turns))
        TAILQ_INSERT_TAIL(&turns, tenant, in_turns);
    if (TAILQ_EMPTY(&queue->waiting))
        TAILQ_INSERT_TAIL(&tenant->turns, queue, in_turns);
    TAILQ_INSERT_TAIL(&queue->waiting, job, in_list);
    job->queue = queue;
    job->tenant = tenant;
}

void scheduler_withdraw(struct job *job)
{
    struct job_queue *queue = job->queue;
    struct tenant *tenant = queue->tenant;
    reservation_stop_waiting(job);
    TAILQ_REMOVE(&queue->waiting, job, in_list);
    waiting_on_disk -= queue->survives_restart;
    if (!TAILQ_EMPTY(&queue->waiting))
        return;
    count_place(tenant, -!queue->has_tickets);
    TAILQ_REMOVE(&tenant->turns, queue, in_turns);
    if (TAILQ_EMPTY(&tenant->turns))
        TAILQ_REMOVE(&turns, tenant, in_turns);
}

void scheduler_visit_waiting(void (*visit)(struct job *job, const void *context),
                             const void *context)
{
    for (struct tenant *one = SLIST_FIRST(&tenants); one; one = SLIST_NEXT(one, in_all)) {
        for (struct job_queue *queue = TAILQ_FIRST(&one->turns), *later; queue; queue = later) {
            later = TAILQ_NEXT(queue, in_turns);
            for (struct job *job = TAILQ_FIRST(&queue->waiting), *next; job; job = next) {
                next = TAILQ_NEXT(job, in_list);
                visit(job, context);
            }
        }
    }
}

/* Running jobs */

/* Adds the job to the loads, or with a `sign` of -1 takes it out of them. */
static void count_load(const struct job *job, int sign)
{
    bool is_command = job->host && job->host->sleeps_without_worker;
    bool sleeps_without_worker = job->worker_state == WORKER_LENT || is_command;
    bool has_let_go =
        is_command && (job->worker_state == WORKER_LENT || job->worker_state == WORKER_BORROWED);
    bool holds_worker = !has_let_go && (job->wants_cpu || !sleeps_without_worker);
    bool is_held_back = is_command && job->worker_state == WORKER_AWAITED;
    struct load *loads[] = {&load, &job->tenant->load};
    for (size_t i = 0; i < COUNT_OF(loads); i++) {
        loads[i]->workers += holds_worker ? sign : 0;
        loads[i]->computing += job->wants_cpu ? sign : 0;
        loads[i]->computing_bulk += job->wants_cpu && job->is_bulk ? sign : 0;
    }
    metric_add(&workers_in_use, 0, holds_worker && !is_held_back ? sign : 0);
    metric_add(&commands_held_back, 0, is_held_back ? sign : 0);
    workers_awaited += job->worker_state == WORKER_AWAITED ? sign : 0;
}

static bool is_ticket_ready(const struct job *ticket)
{
    /* A claimed job that is being judged holds no worker, so this is what bounds their number. */
    if (ticket->tenant->verdicts_in_progress >= MAX_VERDICTS_PER_TENANT)
        return false;
    return !ticket->is_fallback || reservation_starved_job() ||
           !has_core_for_bulk_job(ticket->tenant);
}

/* For the job at the front of its queue: whether it needs no more than a worker and reservations.
 */
static bool is_ready(const struct job *job)
{
    const struct job_queue *queue = job->queue;
    if (job->is_ticket && !is_ticket_ready(job))
        return false;
    int64_t ceiling = job->caller.max_running;
    bool is_judged = job->verdict_state == VERDICT_NOT_AWAITED || job->analysis == ANALYSIS_ADVISE;
    /* With stop_on_failure jobs run one at a time, so that timing cannot change which ones run. */
    bool is_next = !queue->waits_for_earlier_call && !(queue->stop_on_failure && queue->running);
    return is_judged && is_next && queue->awaiting_verdict < VERDICT_WINDOW &&
           !scheduler_holds_back(job) && (!job->is_bulk || has_core_for_bulk_job(job->tenant)) &&
           (!ceiling || job->tenant->running < ceiling);
}

static struct job *reserve_for_next_job(void)
{
    struct job *job = reservation_starved_job();
    if (job && has_free_worker(job->tenant) && is_ready(job) && reservation_take(job))
        return job;
    for (struct tenant *one = TAILQ_FIRST(&turns); one; one = TAILQ_NEXT(one, in_turns)) {
        struct job_queue *queue = has_free_worker(one) ? TAILQ_FIRST(&one->turns) : NULL;
        for (; queue; queue = TAILQ_NEXT(queue, in_turns)) {
            job = TAILQ_FIRST(&queue->waiting);
            if (is_ready(job) && reservation_take(job))
                return job;
        }
    }
    return NULL;
}

struct job *scheduler_start_next(void)
{
    struct job *job = reserve_for_next_job();
    if (!job)
        return NULL;
    struct job_queue *queue = job->queue;
    struct tenant *tenant = job->tenant;
    TAILQ_REMOVE(&tenant->turns, queue, in_turns);
    TAILQ_INSERT_TAIL(&tenant->turns, queue, in_turns);
    TAILQ_REMOVE(&turns, tenant, in_turns);
    TAILQ_INSERT_TAIL(&turns, tenant, in_turns);
    scheduler_withdraw(job);

    queue->running++;
    tenant->running++;
    job->wants_cpu = true;
    count_load(job, 1);
    return job;
}

void scheduler_pass_on(struct job *ticket, struct job *job)
{
    int64_t memory = job->needs[RESOURCE_MEMORY];
    job->tenant = ticket->tenant;
    job->queue = TAKE(ticket->queue);
    job->start_number = ticket->start_number;
    memcpy(job->needs, ticket->needs, sizeof job->needs);
    reservation_shrink(job, memory);
    count_load(ticket, -1);
    job->wants_cpu = true;
    count_load(job, 1);
}

void scheduler_set_cpu_demand(struct job *job, bool wants_cpu)
{
    count_load(job, -1);
    job->wants_cpu = wants_cpu;
    /* A command that has gone to sleep must ask again when it wakes, and so must not count before.
     */
    if (!wants_cpu && config.workers && job->host && job->host->sleeps_without_worker)
        job->worker_state = WORKER_LENT;
    count_load(job, 1);
}

static void set_worker_state(struct job *job, enum worker_state state)
{
    count_load(job, -1);
    job->worker_state = state;
    count_load(job, 1);
}

void scheduler_lend_worker(struct job *job)
{
    set_worker_state(job, WORKER_LENT);
}

bool scheduler_reclaim_worker(struct job *job)
{
    if (job->worker_state == WORKER_LENT)
        set_worker_state(job, WORKER_AWAITED);
    if (!config.workers || load.workers - workers_awaited < config.workers)
        set_worker_state(job, WORKER_HELD);
    return job->worker_state == WORKER_HELD;
}

static bool has_running_call(const char *session_id)
{
    for (const struct job_queue *queue = TAILQ_FIRST(&hosted); queue;
         queue = TAILQ_NEXT(queue, in_hosted))
        if (queue->running && !queue->host->sleeps_without_worker &&
            !strcmp(queue->host->session_id, session_id))
            return true;
    return false;
}

bool scheduler_wake_command(struct job *job)
{
    if (job->worker_state == WORKER_HELD)
        return true;
    set_worker_state(job, WORKER_AWAITED);
    scheduler_set_cpu_demand(job, true);
    if (scheduler_reclaim_worker(job))
        return true;
    /* The call may be waiting for this very command, such as a server, and would never let go. */
    if (has_running_call(job->host->session_id))
        set_worker_state(job, WORKER_BORROWED);
    return job->worker_state == WORKER_BORROWED;
}

void scheduler_release(struct job *job)
{
    count_load(job, -1);
    job->queue->running--;
    job->tenant->running--;
    reservation_give_back(job);
    leave_host(job->queue);
}

void scheduler_forget(struct job *job)
{
    struct job_queue *queue = TAKE(job->queue);
    unfinished--;
    if (--queue->unfinished == 0)
        close_queue(queue);
}

/* Stopping */

bool scheduler_holds_back(const struct job *job)
{
    return is_draining && job->queue->survives_restart;
}

void scheduler_begin_drain(void)
{
    is_draining = true;
    struct job *starved = reservation_starved_job();
    if (starved && scheduler_holds_back(starved))
        reservation_stop_waiting(starved);
}

bool scheduler_is_drained(void)
{
    return unfinished == waiting_on_disk;
}

void scheduler_clear(void)
{
    for (struct tenant *tenant; (tenant = SLIST_FIRST(&tenants)); free(tenant)) {
        SLIST_REMOVE_HEAD(&tenants, in_all);
        count_place(tenant, (int)-tenant->places);
        for (struct job_queue *queue = TAILQ_FIRST(&tenant->turns), *next; queue; queue = next) {
            next = TAILQ_NEXT(queue, in_turns);
            free(queue);
        }
    }
    TAILQ_INIT(&turns);
    active_tenants = 0;
    unfinished = waiting_on_disk = 0;
    is_draining = false;
}
