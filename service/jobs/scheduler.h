/* Admits jobs, and decides when each gets a worker. A worker is a permit, not a thread: the job is
 * then run by its caller's thread or by one of the crew. */
#pragma once

#include "jobs/job.h"

/* No job starts before this. */
void scheduler_start(void);
/* As jobs_drain(). */
void scheduler_drain(int64_t deadline);
void scheduler_stop(void);

/* Takes one place in the queue for `count` jobs like `first`: ERROR_BUSY or ERROR_UNAVAILABLE if
 * there is none. Follow with scheduler_enqueue() or scheduler_revoke(). */
int scheduler_admit(const struct job *first, size_t count, struct lane **ret, struct error *err);
/* The same for jobs that an earlier server admitted, which no bound turns away. */
struct lane *scheduler_readmit(const struct job *first, size_t count);
void scheduler_revoke(struct lane *lane);
/* The jobs must be in the registry. */
void scheduler_enqueue(struct lane *lane, struct job *const *jobs, size_t count);

/* Ends a waiting job as cancelled, or tells a working one to stop. */
void scheduler_cancel(struct job *job);
/* The verdict that gate_ask() was asked for is there. */
void scheduler_judged(struct job *job);
/* A job with a worker has its outcome. False if it must wait for its verdict: then the worker is
 * free, and the job is ended later. */
bool scheduler_ran(struct job *job);
/* Gives up all that an ended job held. */
void scheduler_leave(struct job *job);
