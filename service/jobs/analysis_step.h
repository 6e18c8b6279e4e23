/* The analysis of a job, and what the job's mode makes of the verdict. */
#pragma once

#include "jobs/job.h"

/* Whether the verdict may need the model, or must not delay the start. Such a job is judged in the
 * background, where it holds no worker. The rules alone are quick, so any other job is judged by a
 * thread that has it in hand anyway. */
bool analysis_step_is_background(const struct job *job);

/* Judges the job on this thread, and sets its `verdict`. That stays NULL if the analysis fails. */
void analysis_step_run(struct job *job);

/* Returns true, having filled the outcome, if the verdict blocks the job or is missing. */
bool analysis_step_blocks(struct job *job);
