/* A job as it is listed: all that the API shows but its output, results and files' contents.
 * Hold the job's lock, unless no other thread can see the job. Each returns a new reference. */
#pragma once

#include "jobs/job.h"

/* Live or ended. Do not change it: an ended job's is shared. */
json_t *summary_now(const struct job *job);
/* From the job's outcome. */
json_t *summary_at_end(const struct job *job);
/* As it will be once it has started. */
json_t *summary_at_start(const struct job *job, int64_t started_at);
/* Of an unfinished job that this replica does not keep. */
json_t *summary_of_unheld(const struct job *job);
/* Brings `queue_ms` up to `now` in the stored summary of a job that has not started. */
void summary_update_wait(json_t *summary, int64_t now);

json_t *summary_of_denial(const struct counted_denial *denial);

/* Gives the summary of a job that was left unfinished the status and error of its outcome. */
void summary_abandon(struct job *job);
/* Fills the outcome, language and limits of a job that was read from the store. */
void summary_read(struct job *job);

/* Gives a job that an older release stored the members that it lacks. Its `usage` is replaced and
 * not changed, so `job` may be a shallow copy of a shared summary. */
void summary_complete(json_t *job);
