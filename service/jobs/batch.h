/* Many jobs over shared defaults, which take one place in the queue. */
#pragma once

#include "jobs/jobs.h"

enum { BATCH_MAX_JOBS = 1000 };

struct batch;

/* Validates every job of a /batch body before any runs; a refusal names a field such as
 * "jobs[7].code". `idempotency_key` and `held_bytes` are as in a struct submission, and a repeat
 * returns 1. */
int batch_submit(json_t *body, const struct caller *caller, const char *idempotency_key,
                 int64_t *held_bytes, struct batch **ret, struct error *err);

bool batch_is_async(const struct batch *batch);
size_t batch_size(const struct batch *batch);
/* A new handle on one of its jobs. A job that has ended holds no memory until it is asked for,
 * unless it was gathered. */
int batch_job(struct batch *batch, size_t index, struct job **ret, struct error *err);
/* If the job at `index` has yet to end, waits a moment for it and those after it. The small ones
 * that end meanwhile are kept for batch_job(). So a reader of short jobs wakes once for many, and
 * need not read them back from the store. */
void batch_gather(struct batch *batch, size_t index);
bool batch_has_gathered(const struct batch *batch, size_t index);
/* Cancels the jobs that have not ended. */
void batch_cancel(struct batch *batch);
/* Its jobs go on. NULL is fine. */
void batch_release(struct batch *batch);
