/* What a job does with its worker: the last checks, the run and its end. */
#pragma once

#include "jobs/job.h"

/* Sets a job going that has been given a worker. Never blocks. */
void runner_begin(struct job *job);

/* Waits for the job's end, running it on this thread if it is `run_by_caller`. False if `hangup`
 * (may be NULL) happened; a job that is run by its caller has then been cancelled. */
bool runner_attend(struct job *job, const struct hangup *hangup);
