/* The queue that replicas share, which also says who has each unfinished job. Only PostgreSQL has
 * it. migrations/postgresql/0003_queue.sql describes its tables. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"

/* Jobs may be waiting to be claimed. The detail names a replica that knows already, or none. */
#define QUEUE_TOPIC "queue"
/* A job was cancelled. The detail is the lease that has it. */
#define CANCEL_TOPIC "cancel"
/* A watched job has started or ended. The detail is its number. */
#define JOB_TOPIC "job"

/* The places of --queue, and how many of them this replica's own waiting jobs have taken. */
struct queue_bound {
    int64_t places, taken_here, taken_here_by_owner;
};

/* What store_jobs_save() does in the queue for a row, in the same commit. */
struct queue_change {
    enum {
        QUEUE_ENTER,         /* All the rows of the save are one new submission. */
        QUEUE_ENTER_STARTED, /* It is running, and has had no row so far. */
        QUEUE_START,
        QUEUE_END,
    } step;
    int64_t lease; /* A job that enters with 0 waits to be claimed. */
    int64_t max_running;
    bool fails_batch; /* for QUEUE_END */

    /* These are for a job that enters. */
    bool may_move, is_bulk, stop_on_failure;
    int64_t memory, descriptors;
    const char *environment; /* or NULL */
    struct queue_bound bound;

    /* This is the result. Unless it is QUEUE_CHANGED, the row was not saved. */
    enum {
        QUEUE_CHANGED,
        QUEUE_FENCED, /* The job is no longer this lease's to write. */
        QUEUE_FULL,
        QUEUE_AT_CEILING,
    } result;
};

/* Claiming. `unready` is an array of the names of environments whose jobs are to be left. */

/* Jobs of one key that wait, and what the first of them needs. */
struct queue_offer {
    char owner[65];
    bool is_bulk;
    bool is_fallback; /* It is not their turn, but they could start while that job cannot. */
    int64_t memory, descriptors, count;
};

/* Appends a struct queue_offer for each key, and its fallbacks. */
int store_queue_survey(int64_t lease, const json_t *unready, int64_t max_count, struct buffer *out,
                       struct error *err);
/* Returns 1 with a job that needs no more than the offer says, or 0 if there is none. The verdict
 * is NULL unless a replica gave the job back with one. */
int store_queue_claim(int64_t lease, const json_t *unready, const struct queue_offer *offer,
                      int64_t *ret_number, json_t **ret_verdict, struct error *err);

struct queue_release {
    int64_t number, lease;
    const json_t *verdict; /* or NULL */
    const char *refusal;   /* why this replica cannot run it, or NULL */
    bool is_final;         /* No other replica could run it either. */
};

/* Gives up jobs. One that has started, or cannot move, is marked to be ended. */
int store_queue_release(const struct queue_release *jobs, size_t count, struct error *err);
/* Does that for all the jobs of ended leases, and returns their count. */
int store_queue_release_ended_leases(struct error *err);

/* Ending jobs that no replica runs */

enum queue_ending { ENDING_INTERRUPTED, ENDING_CANCELLED, ENDING_AFTER_FAILURE, ENDING_REFUSED };

struct job_to_end {
    int64_t number;
    enum queue_ending ending;
    char *refusal; /* The caller frees it. It may be NULL. */
};

/* Marks a job as cancelled, and tells the replica that has it, if one does. */
int store_queue_cancel(int64_t number, struct error *err);
/* Marks the jobs that every live replica has refused, once their submission has waited for
 * `patience_ms` since that was first so. */
int store_queue_mark_stranded(int64_t patience_ms, struct error *err);
/* Claims up to `max` marked jobs, and returns their count. */
int store_queue_claim_endings(int64_t lease, struct job_to_end *found, size_t max,
                              struct error *err);

/* Reading */

struct queue_state {
    int64_t clock; /* the database's wall_us() */
    bool has_endings, has_refusals;
};

int store_queue_state(struct queue_state *ret, struct error *err);
/* Appends the number of each of the lease's jobs, or of its cancelled ones, as an int64_t. */
int store_queue_held(int64_t lease, bool only_cancelled, struct buffer *out, struct error *err);
/* Returns 0 if the job has no row. Otherwise it returns 1 with the lease that has started it, which
 * is 0 before its start and after its end. */
int store_queue_find_runner(int64_t number, int64_t *ret_lease, struct error *err);
/* Has JOB_TOPIC notified for the job from now on, and returns 1. It returns 0 if the job has ended,
 * or is being written. */
int store_queue_watch(int64_t number, struct error *err);
/* Returns 1 if the owner may take a place. */
int store_queue_has_place(const char *owner, struct queue_bound bound, struct error *err);
/* Counts the jobs that replicas could claim if they had room. Those that wait for their key's
 * ceiling, or for an earlier job of a batch that stops on failure, are left out. */
int store_queue_count_claimable(int64_t *ret, struct error *err);
/* Counts the started, or the other, jobs that the lease does not have. `owner` may be NULL. */
int store_queue_count_others(int64_t lease, const char *owner, bool is_started, int64_t *ret,
                             struct error *err);

/* Languages. `names` is an object whose keys are their names, in any letter case. */

/* Tells the other replicas which this one has. */
int store_queue_save_languages(json_t *names, struct error *err);
/* Gives the lease of another replica that has them all and takes jobs, or 0. */
int store_queue_find_by_languages(const json_t *names, int64_t *ret_lease, struct error *err);
/* The same for the one with the most, of those that have all of this replica's and more. */
int store_queue_find_more_languages(int64_t *ret_lease, struct error *err);

/* For the store's own files */

struct db;
struct job_row;

/* Names the lock under which replicas count a key's jobs against its ceiling one at a time, or
 * returns NULL. The caller frees it. */
char *queue_lock_for(const struct job_row *first);
/* Makes the `queue_change` of each row that has one. */
int queue_change_rows(struct db *db, const struct job_row *rows, size_t count, struct error *err);
/* Enters the unfinished jobs that were copied from a data directory. */
int store_queue_adopt(struct db *db, struct error *err);
