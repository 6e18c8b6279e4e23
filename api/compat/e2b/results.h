/* Turns a job's results and its error into the lines of a run_code answer. */
#pragma once

#include "jobs/result.h"

/* Returns NULL for one that is a part of the error. */
json_t *e2b_describe_result(const struct rich_result *rich);
/* The job must not have succeeded. */
json_t *e2b_describe_error(const struct job_result *job);
