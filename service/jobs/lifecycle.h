/* The ways into a job's life cycle, for this layer. lifecycle.c describes the states. */
#pragma once

#include "jobs/idempotency.h"
#include "jobs/job.h"
#include "store/queue.h"

int lifecycle_start(struct error *err);
/* Until this is called, no job is admitted and none starts. */
void lifecycle_begin_serving(void);
/* After jobs_drain(). It also undoes a start that failed. */
void lifecycle_stop(void);

/* Admits one job or the jobs of one batch, stores what must not be lost, and queues them. If this
 * fails, nothing runs and nothing is left behind. The caller keeps its references. Jobs
 * that go to the shared queue are then elsewhere, as shared/follow.h says. */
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

/* The rest is for a shared store. */

/* Makes the waiting tickets match what the shared queue offers now. It changes the counts. */
void lifecycle_offer(struct queue_offer *offers, size_t count);
/* Stores the ends of jobs that no replica runs, and that have their final summaries. */
int lifecycle_end_unheld(struct job *const *jobs, size_t count, struct error *err);
/* Stops every job, because the lease under which they were taken has ended. */
void lifecycle_lose_lease(void);
/* Says that the database is back, so that jobs can be claimed and their ends stored. */
void lifecycle_resume(void);
