/* Where a job that has a sandbox of its own meets the environment that it may name. */
#pragma once

#include "runtimes/run.h"
#include "schema/request.h"

/* Called at submission. A refusal names the field "environment". */
int job_environment_check(const struct job_request *request, struct error *err);

/* run_program(), while the environment is held. This fails, and nothing runs, if the environment
 * has gone since the submission. */
int job_environment_run(const struct job_request *request, const struct run_observer *observer,
                        struct outcome *outcome, struct error *err);
