/* A job's results and its error, as the lines of a run_code answer. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

/* `forms` is one of a job's `results`. */
json_t *e2b_describe_result(json_t *forms);

/* Whether the job's standard error ends with the traceback of what stopped it. */
bool e2b_ends_in_traceback(const json_t *job);
/* For a job that did not succeed. */
json_t *e2b_describe_error(const json_t *job, struct bytes traceback);
/* Denials, and warnings of lost variables and results: what a model needs to know, and E2B has no
 * field for. */
void e2b_add_remarks(struct buffer *out, const json_t *job);
