/* The order in which an ended job made its stdout, its stderr and its results. */
#pragma once

#include "jobs/job.h"

/* Returns a new array as the API shows it, or NULL if they came one after another in that order.
 * The caller holds the job's lock, and has loaded its artifacts. */
json_t *output_order(const struct job *job, size_t result_count);
