/* A job as this layer sees it. Other layers include jobs.h.
 *
 * A live job is in the registry, which holds a reference to it until its end is stored. A handle on
 * a job that was read from the store has only its number, id, owner, summary and layout.
 *
 * Locks are taken in this order: the scheduler's, then any one of a job's, the gate's, the
 * registry's and the crew's. */
#pragma once

#include <stdatomic.h>
#include <sys/queue.h>

#include "base/ids.h"
#include "jobs/defaults.h"
#include "jobs/jobs.h"
#include "jobs/retention.h"
#include "store/jobs.h"

enum { READ_TOKEN_SIZE = 33 };

enum stage {
    STAGE_NEW,     /* not in its lane yet */
    STAGE_WAITING, /* in its lane */
    STAGE_WORKING, /* it holds a worker */
    STAGE_RAN,     /* only its verdict is missing */
    STAGE_ENDING,
};

enum verdict_stage { VERDICT_NOT_AWAITED, VERDICT_TO_ASK, VERDICT_ASKED };

struct job {
    _Atomic int references;

    /* Fixed before any other thread sees the job. */
    int64_t number; /* its place among all jobs, and about its time of creation */
    int64_t batch;  /* the number of its batch, or 0 */
    char id[ID_SIZE], read_token[READ_TOKEN_SIZE], sha256[SHA256_HEX_SIZE];
    struct caller caller;
    const struct language *language;
    enum analysis_mode analysis;
    struct limits limits;
    json_t *metadata, *environment, *session_id; /* or NULL */
    int64_t created_at, inline_bytes, memory_need;
    struct job_host *host;
    bool takes_no_worker, async, paced;
    bool durable;       /* it is stored from the start, not only at its end */
    bool run_by_caller; /* the thread that submitted it waits to run it */

    /* The scheduler's, under its lock. */
    struct lane *lane;
    enum stage stage;
    enum verdict_stage verdict_stage;
    uint64_t start_order;
    TAILQ_ENTRY(job) in_line; /* in its lane, and later among those to be stored */

    TAILQ_ENTRY(job) in_gate, in_registry;
    LIST_ENTRY(job) in_bucket;

    /* These belong to the thread that runs or ends the job, and once it has `ended`, to `lock`. */
    struct outcome outcome; /* emptied into the rest at its end */
    int64_t finished_at;
    json_t *summary; /* the ended job, as it is listed */
    json_t *layout;  /* see products.h */
    struct buffer products[PRODUCT_COUNT];

    /* Written under `lock`. */
    _Atomic enum status status;
    _Atomic int64_t updated_at;
    _Atomic enum status stop_as; /* the status that it was told to stop with, or STATUS_QUEUED */

    pthread_mutex_t lock;            /* guards the rest */
    pthread_cond_t changed;          /* it was given a worker, told to stop, parked or ended */
    pthread_cond_t progressed;       /* those, or it has a new event */
    json_t *body;                    /* as sent; of a batch's job, without the defaults */
    struct batch_defaults *defaults; /* or NULL */
    struct job_request *request;     /* of a batch's job, NULL until it is needed */
    int64_t held_bytes;              /* of `body_budget` */
    int64_t counted_bytes;           /* the same, for PRODUCT_SHOWN */
    struct pin pin;                  /* in force if it has an `end` */
    json_t *verdict;
    int64_t started_at;
    struct outcome so_far;
    json_t *switches; /* where stdout and stderr took turns; see job_add_output() */
    unsigned usage_reports;
    int request_users, cancel_fd;
    bool has_worker; /* of one that is run by its caller */
    bool parked;     /* left on disk for the next server */
    bool ended;
    bool unstored;  /* it has ended, but the store would not take that yet */
    bool is_unread; /* its PRODUCT_SHOWN is only in the store */
};

TAILQ_HEAD(job_list, job);

/* The first of `count` consecutive numbers that no job has had. */
int64_t job_numbers_take(size_t count);
void job_numbers_start_after(int64_t last);
/* 0 for what is no job's id. */
int64_t job_number_of(const char *id);

/* A job that has nothing but one reference. */
struct job *job_allocate(int64_t number);
/* A queued job, which takes over `request`. */
struct job *job_create(int64_t number, struct job_request *request);
/* A queued job of a batch, after validating `body` over the defaults. */
int job_create_in_batch(int64_t number, json_t *body, struct batch_defaults *defaults,
                        struct job **ret, struct error *err);
struct job *job_retain(struct job *job);

/* The request, which lasts until job_return_request(). Fails once the job has ended. */
int job_borrow_request(struct job *job, struct job_request **ret, struct error *err);
/* The job itself is the first borrower. With the last one, the request and its budget go. */
void job_return_request(struct job *job);

/* Under its lock: signals both conditions. */
void job_announce(struct job *job);

/* Makes a run that has begun, or is about to, stop with `status`. The first call counts. */
void job_signal_stop(struct job *job, enum status status);
/* Fills the outcome of a job that was told to stop. */
void job_fail_as_stopped(struct job *job);

/* What a run has done so far. */
void job_add_output(struct job *job, enum stream stream, struct bytes text);
void job_set_usage(struct job *job, const struct usage *usage);
void job_add_denial(struct job *job, json_t *denial);
