/* The ways into a job's life cycle, for this layer. lifecycle.c describes the states. */
#pragma once

#include "jobs/idempotency.h"
#include "jobs/job.h"

#define NOT_RUN_AFTER_FAILURE "An earlier job of the batch failed, and it has stop_on_failure."

int lifecycle_start(struct error *err);
/* Until this is called, no job is admitted and none starts. */
void lifecycle_begin_serving(void);
/* After jobs_drain(). It also undoes a start that failed. */
void lifecycle_stop(void);

/* Admits one job or the jobs of one batch, stores what must not be lost, and queues them. If this
 * fails, nothing runs and nothing is left behind. The caller keeps its references. */
int lifecycle_admit(struct job *const *jobs, size_t count, const struct claim *claim,
                    struct error *err);
/* Queues jobs that an earlier server admitted. No bound turns them away. */
void lifecycle_readmit(struct job *const *jobs, size_t count);
/* Takes over jobs of an earlier server that will never run, and that have their final summaries. */
void lifecycle_abandon(struct job *const *jobs, size_t count);

/* Waits for the job's end or its tool calls, and runs it on this thread if it is `run_by_caller`.
 * Returns false if `hangup` (which may be NULL) happened first; a job that `dies_with_caller` is
 * then cancelled. */
bool lifecycle_attend(struct job *job, const struct hangup *hangup);
