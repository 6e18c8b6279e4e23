/* Between jobs and their rows in the store. */
#pragma once

#include "jobs/idempotency.h"
#include "jobs/job.h"

/* Of one job or one batch, before any other thread can see it: what must be on disk at once. */
int records_save_submission(struct job *const *jobs, size_t count, const struct claim *claim,
                            struct error *err);
int records_save_start(struct job *job, int64_t started_at, struct error *err);
/* One commit. */
int records_save_ends(struct job *const *jobs, size_t count, struct error *err);

/* A handle on the live job of that number, or else on the stored one. */
int records_open(int64_t number, struct job **ret, struct error *err);

/* A job that has only what its row says. It takes the summary and the layout. */
struct job *records_restore(int64_t number, struct stored_job *stored);
/* Gives a new job the id, the read token and the time of creation of a stored one. */
void records_restore_identity(struct job *job, const json_t *summary);
