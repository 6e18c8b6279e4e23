/* Where a job meets the environment that it names. Each function is called for every job that runs
 * in a sandbox of its own, whether it names one or not, and with no lock held. */
#pragma once

#include "runtimes/outcome.h"
#include "schema/request.h"

/* At submission. A refusal names the field "environment". */
int job_environment_check(const struct job_request *request, struct error *err);

/* Sets `request->program.site` for the run. If this fails, the job is interrupted. */
int job_environment_acquire(struct job_request *request, struct error *err);
/* After the run, while the environment is still held: may add a hint to what went wrong. */
void job_environment_explain(const struct job_request *request, struct outcome *outcome);
void job_environment_release(struct job_request *request);
