/* Running jobs' share of `memory_budget`. All of this is called under the scheduler's lock.
 *
 * The first job that does not fit is owed the memory of those that were running then. Smaller jobs
 * pass it only with memory that it will not need, so it neither starves nor holds them all up. */
#pragma once

#include "jobs/job.h"

/* Whether reservation_take() would succeed for a job that is not queued yet. */
bool reservation_is_possible(const struct job *job);
bool reservation_take(struct job *job);
void reservation_give_back(const struct job *job);

/* The job that is owed memory, or NULL. */
struct job *reservation_creditor(void);
/* For a job that will not start after all. */
void reservation_forget(const struct job *job);
