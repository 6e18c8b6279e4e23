/* Puts a job's result into words, for protocols that have no fields for limits, verdicts and
 * denials. */
#pragma once

#include "api/compat/advice.h"
#include "jobs/result.h"

bool report_is_truncated(const struct job_result *job);
/* This is 0 only if the job succeeded, even if the program never ran. */
int report_exit_code(const struct job_result *job);

/* These append whole lines, starting a new one if need be. */

/* Tells why the job failed, if it did. */
void report_add_error(struct buffer *out, const struct job_result *job,
                      const struct advice *advice);
void report_add_truncation(struct buffer *out, const struct job_result *job);
/* Tells what the sandbox refused, and how to get a module that is missing. */
void report_add_denials(struct buffer *out, const struct job_result *job,
                        const struct advice *advice);
/* Adds a message of the service, such as a warning. */
void report_add_advice(struct buffer *out, const char *message, const struct advice *advice);

void report_add_line(struct buffer *out, struct bytes line);
struct bytes report_without_line_end(struct bytes line);
