/* E2B has no fields for denials, hints and warnings, so they are lines of text. */
#pragma once

#include "api/compat/job_report.h"

extern const struct advice e2b_advice;

void e2b_add_remarks(struct buffer *out, const struct job_result *job);

/* Whether lines may be added to a command's stderr. Frameworks join the two streams and parse them,
 * so none goes after JSON, or into the empty stderr of a command that succeeded. */
bool e2b_may_add_to_stderr(const struct job_result *job);
