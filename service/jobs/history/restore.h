/* Makes jobs again from the rows of unfinished ones, to run them or to end them. */
#pragma once

#include "jobs/job.h"

int restore_defaults(int64_t batch, struct batch_defaults **ret, struct error *err);
/* Makes a queued job, or fails if this server would refuse it. `defaults` is NULL for a single job.
 */
int restore_as_queued(int64_t number, const struct stored_job *stored,
                      struct batch_defaults *defaults, struct job **ret, struct error *err);
/* Gives its final summary to a job from records_restore() whose outcome has been filled. `defaults`
 * are those of its batch, or NULL. */
void restore_as_ended(struct job *job, json_t *defaults);
