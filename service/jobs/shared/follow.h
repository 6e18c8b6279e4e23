/* A handle on an unfinished job that this replica does not have `is_elsewhere`. It shows the job's
 * row, reads it again while it is waited for, and at last becomes a handle on the stored job. */
#pragma once

#include <errno.h>

#include "jobs/job.h"

void follow_start(void);
/* Ends every wait, now and later. */
void follow_stop(void);

/* Makes such a handle of a job that this replica had, and drops any outcome that it has. */
void follow_begin(struct job *job);
/* Whether follow_stop() has ended a wait for the job before the job's end. */
bool follow_was_cut_short(struct job *job);
static inline int follow_refuse_as_stopping(const struct job *job, struct error *err)
{
    return refuse(err, ERROR_UNAVAILABLE,
                  "this replica is stopping, and %s goes on; ask for it again", job->id);
}
/* Fails if a handle cannot show its job: with -EREMOTE as job_report_moves() says, or because the
 * job is gone. Hold the job's lock. */
static inline int follow_check(const struct job *job, struct error *err)
{
    if (!job->is_elsewhere || job->ended)
        return 0;
    if (job->has_moved)
        return as_failure(error_set(err, ERROR_UNAVAILABLE, EREMOTE, NULL,
                                    "%s has started on a replica; try again", job->id));
    if (job->is_gone)
        return refuse(err, ERROR_NOT_FOUND, "%s is no longer kept", job->id);
    if (job->left_for_restart && job->status == STATUS_RUNNING)
        return follow_refuse_as_stopping(job, err);
    return 0;
}
