/* Saves jobs as rows of the store, and makes jobs from rows again. */
#pragma once

#include "jobs/idempotency.h"
#include "jobs/job.h"

/* Saves what must be on disk before a job or a batch is accepted. No other thread may see the jobs
 * yet. It writes nothing for a single job that is not durable. */
int records_save_submission(struct job *const *jobs, size_t count, const struct claim *claim,
                            struct error *err);
int records_save_start(struct job *job, int64_t started_at, struct error *err);
/* Saves the ended jobs in one commit. */
int records_save_ends(struct job *const *jobs, size_t count, struct error *err);

/* Gives a handle on the live job with that number, or else on the stored one. */
int records_open(int64_t number, struct job **ret, struct error *err);

/* Makes a job that has only what its row says. It takes over the summary and the layout. */
struct job *records_restore(int64_t number, struct stored_job *stored);
/* Gives a new job the id, the read token and the time of creation of a stored one. */
void records_restore_identity(struct job *job, const json_t *summary);
