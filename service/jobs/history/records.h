/* Saves jobs as rows of the store, and makes jobs from rows again. */
#pragma once

#include "jobs/idempotency.h"
#include "jobs/job.h"
#include "store/queue.h"

/* Saves what must be on disk before a job or a batch is accepted. No other thread may see the jobs
 * yet. It writes nothing for a single job that is not durable. In a shared store, ERROR_BUSY if
 * the key is at its ceiling, or if the jobs have no lease and the `bound` is reached. */
int records_save_submission(struct job *const *jobs, size_t count, const struct claim *claim,
                            struct queue_bound bound, struct error *err);
/* This and records_save_ends() set `is_fenced` on a job that is no longer this replica's.
 * ERROR_BUSY while the key has --max-running jobs running on all replicas together. */
int records_save_start(struct job *job, int64_t started_at, struct error *err);
/* Tries to make running jobs durable. If that fails they `may_have_row` all the same. */
void records_save_running(struct job *const *jobs, size_t count);
/* Saves the ended jobs in one commit. */
int records_save_ends(struct job *const *jobs, size_t count, struct error *err);

/* Gives a handle on the live job with that number, or else on the stored one. */
int records_open(int64_t number, struct job **ret, struct error *err);

/* Makes a job that has only what its row says. It takes over the summary and the layout. */
struct job *records_restore(int64_t number, struct stored_job *stored);
/* Gives a new job the id, the read token and the time of creation of a stored one. */
void records_restore_identity(struct job *job, const json_t *summary);
