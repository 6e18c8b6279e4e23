/* Decides which waiting job starts next. It only keeps counts and answers questions: lifecycle.c
 * acts on the answers, and holds its lock around every call.
 *
 * Each submission, which is one job or one batch, has a queue whose jobs start in order. Tenants
 * take turns, and within a tenant's turns so do its queues. */
#pragma once

#include "jobs/job.h"
#include "store/queue.h"

/* How many jobs hold a worker, and how many of those also want a core. */
struct load {
    int64_t workers, computing, computing_bulk;
};

/* All the work of one API key's owner. It lasts until scheduler_clear(). */
struct tenant {
    char owner[OWNER_SIZE];
    int64_t queue_count; /* its submissions that have an unfinished job */
    int64_t places;      /* those of them in which a job has yet to start */
    int64_t running;
    struct load load;
    int64_t reserved[RESOURCE_COUNT];

    int64_t verdicts_in_progress;
    struct job_list verdict_backlog; /* jobs whose analysis waits for one of those to end */

    TAILQ_HEAD(, job_queue) turns; /* its queues in which a job waits */
    TAILQ_ENTRY(tenant) in_turns;
    SLIST_ENTRY(tenant) in_all;
};

struct job_queue {
    struct tenant *tenant;
    struct job_list waiting;
    size_t unfinished, running, awaiting_verdict;
    bool stop_on_failure;
    bool survives_restart; /* Its jobs are on disk, so a stop may leave them queued. */
    bool has_tickets;      /* They take no place, since their jobs have one in the shared queue. */

    struct job_host *host;       /* NULL without one, and once its job has run there. */
    bool waits_for_earlier_call; /* A host runs one job at a time, in order of arrival. */
    TAILQ_ENTRY(job_queue) in_turns, in_hosted;
};

/* A batch's verdicts may be this far ahead of its runs, and in `advise` mode this far behind. */
enum { VERDICT_WINDOW = 32 };

enum { MAX_VERDICTS_PER_TENANT = 64 }; /* So one tenant's backlog delays no other's. */

int scheduler_refuse_as_full(struct error *err);
int scheduler_refuse_at_ceiling(int64_t max_running, struct error *err);
/* What the shared queue must count with, to tell whether the job's key may take a place. */
struct queue_bound scheduler_bound(const struct job *job);
/* Such a job needs no place in the queue, which may have none at all. */
bool scheduler_could_start_at_once(struct job *job);
/* ERROR_BUSY if a submission that begins with `first` is past --queue or --max-running. */
int scheduler_check_room(struct job *first, struct error *err);
/* Takes one place for `count` jobs like `first`. Either append them all, or discard the queue. */
struct job_queue *scheduler_open_queue(const struct job *first, size_t count);
void scheduler_discard_queue(struct job_queue *queue);
void scheduler_append(struct job_queue *queue, struct job *job);

/* Takes the job whose turn it is out of its queue, and gives it a worker and its reservations.
 * Returns NULL if no job can start now. */
struct job *scheduler_start_next(void);
/* Gives a job all that a started ticket had, less the memory that it does not need. */
void scheduler_pass_on(struct job *ticket, struct job *job);
/* Takes a job out of its queue, for good. */
void scheduler_withdraw(struct job *job);
/* `visit` may withdraw the job that it is given, and no other. */
void scheduler_visit_waiting(void (*visit)(struct job *job, const void *context),
                             const void *context);

/* A running job that sleeps holds no core, which lets another start. */
void scheduler_set_cpu_demand(struct job *job, bool wants_cpu);
/* For a job that sleeps without a worker, and wants a core. Returns false while it must wait for
 * one of --workers. No other job starts until it has its turn. */
bool scheduler_wake_command(struct job *job);
/* The tool that a job waits for may itself need a worker, to run a job of its own. */
void scheduler_lend_worker(struct job *job);
/* Returns false while --workers are all in use. No other job starts until this one has its turn. */
bool scheduler_reclaim_worker(struct job *job);
/* Takes back what scheduler_start_next() gave. */
void scheduler_release(struct job *job);
/* The job has ended. Its queue is freed with the last of its jobs. */
void scheduler_forget(struct job *job);

/* From now on, no job starts that can wait on disk for the next server. */
void scheduler_begin_drain(void);
bool scheduler_holds_back(const struct job *job);
/* Whether such jobs are all that is left. */
bool scheduler_is_drained(void);
void scheduler_clear(void);
