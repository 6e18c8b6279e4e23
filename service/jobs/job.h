/* The inside of a job, for this layer. Other layers include jobs.h.
 *
 * A live job is in the registry, which holds a reference to it until its end is stored. A job that
 * was read from the store has only what its summary and its layout say.
 *
 * The lock of lifecycle.c is taken first, and then at most one of a job's own, the registry's and
 * the thread pool's. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/ids.h"
#include "jobs/defaults.h"
#include "jobs/history/retention.h"
#include "jobs/jobs.h"
#include "store/jobs.h"

#define NOT_RUN_AFTER_FAILURE "An earlier job of the batch failed, and it has stop_on_failure."

enum { READ_TOKEN_SIZE = 33 };

/* lifecycle.c explains these, and is the only file that changes them. */
enum job_state { JOB_NEW, JOB_WAITING, JOB_RUNNING, JOB_AWAITING_VERDICT, JOB_FINISHING };
enum verdict_state { VERDICT_NOT_AWAITED, VERDICT_TO_REQUEST, VERDICT_REQUESTED };

/* A running job lends its worker while it waits for a tool, and may have to wait to get it back. */
/* WORKER_BORROWED is for a command that computes on the worker of a call in its own session. */
enum worker_state { WORKER_HELD, WORKER_LENT, WORKER_AWAITED, WORKER_BORROWED };

/* What a running job reserves: bytes of `memory_budget`, and a count of `descriptor_budget`. */
enum resource { RESOURCE_MEMORY, RESOURCE_DESCRIPTORS, RESOURCE_COUNT };

/* NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): members are grouped by their lock. */
struct job {
    _Atomic int references;

    /* These are set before any other thread sees the job, and never change. */
    int64_t number; /* It orders all jobs, and is close to the time of creation. */
    int64_t batch;  /* the number of its batch, or 0 */
    char id[ID_SIZE], read_token[READ_TOKEN_SIZE], sha256[SHA256_HEX_SIZE];
    struct caller caller;
    const struct language *language;
    enum analysis_mode analysis;
    struct limits limits;
    json_t *metadata, *environment, *session_id; /* or NULL */
    int64_t created_at, inline_bytes;
    char *callback_url, *callback_secret; /* or NULL */
    struct job_host *host;                /* or NULL */
    bool async;
    bool has_tools;
    bool is_graded;        /* It has an expected output. */
    bool is_bulk;          /* See `struct submission`. */
    bool dies_with_caller; /* It is cancelled if its submitter hangs up before being answered. */
    bool run_by_caller;    /* The thread that submitted it waits to run it. */
    bool is_ticket;        /* It only stands in for a job of the shared queue. */
    bool is_fallback;      /* Of a ticket. See `struct queue_offer`. */
    bool is_claimed;       /* It came from the shared queue, and goes back unless it starts. */
    int64_t lease;         /* This replica has it under that lease. It is 0 with SQLite. */

    /* These are guarded by the lock of lifecycle.c. */
    enum job_state state;
    enum verdict_state verdict_state;
    enum worker_state worker_state;
    struct tenant *tenant;
    struct job_queue *queue; /* NULL once it has ended */
    int64_t needs[RESOURCE_COUNT];
    uint64_t start_number;    /* It counts jobs in the order of their starts. */
    bool wants_cpu;           /* It is running, and not asleep. */
    TAILQ_ENTRY(job) in_list; /* The list depends on its state. */
    TAILQ_ENTRY(job) in_verdict_backlog;

    TAILQ_ENTRY(job) in_registry; /* A ticket is in the list of tickets instead. */
    LIST_ENTRY(job) in_bucket;

    /* These belong to the thread that runs or ends the job, and once it has `ended`, to `lock`. */
    struct outcome outcome; /* At its end, the output and files are moved to `artifacts`. */
    json_t *act_findings;   /* They wait here until the verdict is known. */
    int64_t finished_at;
    bool is_fenced;  /* The shared store no longer takes this replica's writes about it. */
    json_t *summary; /* the ended job, as it is listed */
    json_t *layout;  /* see artifacts.h */
    struct buffer artifacts[ARTIFACT_COUNT];

    /* These are written under `lock`, and may be read without it. */
    _Atomic enum status status;
    _Atomic int64_t updated_at;
    _Atomic bool durable;        /* It has a row before its end. */
    _Atomic bool is_elsewhere;   /* See shared/follow.h. */
    _Atomic enum status stop_as; /* the status that it was told to stop with, or STATUS_QUEUED */

    /* These belong to shared/follow.c. */
    _Atomic bool reports_moves, has_moved, is_gone, is_watched;
    struct {
        uint64_t changes;
        int64_t read_at;
    } following;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t
        changed; /* it was given a worker, called tools, was told to stop, left or ended */
    pthread_cond_t progressed;       /* those, or it has a new event */
    json_t *body;                    /* as sent; of a batch's job, without the defaults */
    struct batch_defaults *defaults; /* or NULL */
    struct job_request *request;     /* of a batch's job, NULL until it is needed */
    int64_t held_bytes;              /* of `body_budget` */
    int64_t counted_bytes;           /* the same, for ARTIFACT_INLINE */
    struct pin pin;                  /* in force if it has an `end` */
    json_t *verdict;
    int64_t started_at;
    struct outcome so_far;
    struct tool_calls *tool_calls; /* NULL until a job with tools starts */
    json_t *switches;              /* where stdout and stderr took turns; see job_add_output() */
    size_t traceback_start;        /* This is an offset in stderr, or SIZE_MAX. */
    json_t *tail;                  /* the latest `tail` event's data, or NULL */
    unsigned usage_reports, tail_reports;
    int request_users, result_users, cancel_fd;
    bool has_worker;                   /* Its caller has yet to notice that it may run it. */
    bool left_for_restart;             /* It stays queued on disk, for the next server. */
    bool is_getting_row, may_have_row; /* See records_save_running(). */
    bool ended;
    bool unstored;    /* It has ended, but the store would not take its record yet. */
    bool is_unloaded; /* its ARTIFACT_INLINE is only in the store */
};

TAILQ_HEAD(job_list, job);

/* Takes note that the database's clock showed `shown` between two readings of wall_us(). */
void job_clock_adjust(int64_t before, int64_t shown, int64_t after);

/* How far apart the numbers of a batch's jobs are. A replica's numbers all leave its slot as the
 * remainder, so no other replica has them. */
int64_t job_number_step(void);
/* The first of `count` numbers, a step apart, that no job has had. */
int64_t job_numbers_take(size_t count);
void job_numbers_start_after(int64_t last);
/* 0 for what is no job's id. */
int64_t job_number_of(const char *id);
int64_t job_number_of_uuid(const char *uuid);

/* A job that has nothing but one reference. */
struct job *job_allocate(int64_t number);
/* Refuses a request that names an environment which does not exist or is not ready. */
int job_check_environment(const struct job_request *request, bool is_async, struct error *err);
/* A queued job, which takes over `request`. */
struct job *job_create(int64_t number, struct job_request *request);
/* A queued job of a batch, after validating `body` over the defaults. */
int job_create_in_batch(int64_t number, json_t *body, struct batch_defaults *defaults,
                        struct job **ret, struct error *err);
struct job *job_retain(struct job *job);

/* Tells whether a job whose outcome is known has succeeded, with the right output if it is graded.
 */
static inline bool job_has_passed(const struct job *job)
{
    return job->outcome.status == STATUS_SUCCEEDED &&
           (!job->is_graded || job->outcome.output_matches);
}

/* Lends the request until job_return_request(). Fails once the job has ended. */
int job_borrow_request(struct job *job, struct job_request **ret, struct error *err);
/* The job itself is the first borrower. The request is freed when the last one returns it. */
void job_return_request(struct job *job);

/* Wakes every thread that waits for the job. Call it under the job's lock. */
static inline void job_announce(struct job *job)
{
    (void)pthread_cond_broadcast(&job->changed);
    (void)pthread_cond_broadcast(&job->progressed);
}

/* Does job_wait() until the job `is_elsewhere`. */
bool job_wait_here(struct job *job, int64_t deadline);

enum job_news { NEWS_NONE, NEWS_WORKER, NEWS_ANSWER, NEWS_ELSEWHERE };
/* For the job's submitter: waits likewise, or until the job is that thread's to run. */
enum job_news job_wait_for_news(struct job *job, int64_t deadline);

/* Makes a run that has begun, or is about to, stop with `status`. Only the first call counts. */
void job_signal_stop(struct job *job, enum status status);
/* Returns true as soon as job_signal_stop() has been called, or false at the deadline. */
bool job_wait_for_stop(struct job *job, int64_t deadline);
/* Fills the outcome of a job that was told to stop. */
void job_fail_as_stopped(struct job *job);

/* These let readers follow a run. `cancel_fd` must stay open until job_show_program_end(). */
void job_show_start(struct job *job, int64_t started_at, int cancel_fd);
void job_add_output(struct job *job, enum stream stream, struct bytes text);
void job_set_tail(struct job *job, enum stream stream, struct bytes text, size_t omitted);
void job_set_usage(struct job *job, const struct usage *usage);
void job_add_denial(struct job *job, const struct counted_denial *denial);
void job_set_traceback_start(struct job *job, size_t offset);
void job_show_program_end(struct job *job);

/* The registry has the live jobs: every job from its admission until its end is stored. Adding one
 * takes a reference, which removing it gives up. */
void registry_add(struct job *job);
void registry_remove(struct job *job);
void registry_clear(void);
/* Returns a new handle, or NULL. */
struct job *registry_find(int64_t number);
size_t registry_count_jobs(const struct caller *caller, enum status status);
/* Fills `found` with handles on the newest jobs that `wanted` accepts, and returns their count. */
size_t registry_select(bool (*wanted)(const struct job *job, const void *context),
                       const void *context, struct job **found, size_t max);
