/* The memory and the file descriptors that running jobs reserve. Like the scheduler, this is only
 * called under the lock of lifecycle.c. */
#pragma once

#include "jobs/job.h"

bool reservation_is_possible(const struct job *job);
/* Reserves `job->needs`. If they do not fit, the job becomes the starved job, unless there is one.
 */
bool reservation_take(struct job *job);
/* Gives back the part of a running job's memory that is above `bytes`. */
void reservation_shrink(struct job *job, int64_t bytes);
void reservation_give_back(struct job *job);

/* The job that has waited longest for room, or NULL if no job is waiting for any. */
struct job *reservation_starved_job(void);
/* Call this when a job leaves its queue. */
void reservation_stop_waiting(const struct job *job);
