/* Turns a job's results and its error into the lines of a run_code answer. */
#pragma once

#include "jobs/result.h"

json_t *e2b_describe_result(const struct rich_result *rich);
/* The job must not have succeeded. */
json_t *e2b_describe_error(const struct job_result *job);
/* Adds denials, and warnings of lost variables and results. A model needs to know of them, and E2B
 * has no field for them. */
void e2b_add_remarks(struct buffer *out, const struct job_result *job);
