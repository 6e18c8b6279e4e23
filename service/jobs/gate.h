/* The analysis of a job, and what its mode makes of the verdict.
 *
 * A verdict that needs only the rules is reached by a thread that has the job in hand anyway. One
 * that may need the model, or must not delay the start, is reached aside, where it holds no worker.
 */
#pragma once

#include "jobs/job.h"

bool gate_judges_aside(const struct job *job);
/* Starts that, and calls scheduler_judged() when it is done. */
void gate_ask(struct job *job);
/* Judges on this thread, unless the job is judged aside, has a verdict or needs none. */
void gate_judge_here(struct job *job);

/* True, having filled the outcome, if the job must not run: its verdict blocks, or is missing. */
bool gate_stops(struct job *job);
