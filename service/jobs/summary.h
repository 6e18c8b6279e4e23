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

/* Turns the summary of an unfinished job into that of one that ended without an outcome. */
void summary_abandon(json_t *summary, enum status status, const char *why, int64_t finished_at);

/* Gives a job that an older release stored the figures that it lacks. Its `usage` is replaced and
 * not changed, so `job` may be a shallow copy of a shared summary. */
void summary_complete_usage(json_t *job);
