/* Turns a job's results and its error into the lines of a run_code answer. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* `forms` is one of a job's `results`. */
json_t *e2b_describe_result(json_t *forms);

/* Tells whether the job's standard error ends with the traceback of what stopped it. */
bool e2b_ends_in_traceback(const json_t *job);
/* The job must not have succeeded. */
json_t *e2b_describe_error(const json_t *job, struct bytes traceback);
/* Adds denials, and warnings of lost variables and results. A model needs to know of them, and E2B
 * has no field for them. */
void e2b_add_remarks(struct buffer *out, const json_t *job);
