/* From a job's outcome to its end: stored first, and shown afterwards. An end that the store will
 * not take stays in memory, and is tried again until it does. */
#pragma once

#include "jobs/job.h"

#define NOT_RUN_AFTER_FAILURE "An earlier job of the batch failed, and it has stop_on_failure."

void ending_start(void);
/* Gives the ends that are not stored one last try. Follow with crew_stop(). */
void ending_stop(void);

/* Ends a job on this thread. That may free it. */
void ending_finish(struct job *job);
/* The same, later and on another thread, with one commit for all that have gathered. */
void ending_defer(struct job *job);

/* Takes over jobs of the last server that have been given a final summary. */
void ending_adopt(struct job *const *jobs, size_t count);
