/* Puts a job's result into words, for protocols that have no fields for limits, verdicts and
 * denials. */
#pragma once

#include "jobs/result.h"

bool report_is_truncated(const struct job_result *job);
/* This is 0 only if the job succeeded, even if the program never ran. */
int report_exit_code(const struct job_result *job);

/* These append whole lines, starting a new one if need be. */

/* Tells why the job failed, if it did. The API's own advice names fields that these
 * clients cannot send, so a limit is followed by the protocol's advice instead. */
struct limit_advice {
    const char *time, *memory;
};
void report_add_error(struct buffer *out, const struct job_result *job,
                      const struct limit_advice *advice);
void report_add_truncation(struct buffer *out, const struct job_result *job);
void report_add_denials(struct buffer *out, const struct job_result *job);

void report_add_line(struct buffer *out, struct bytes line);
struct bytes report_without_line_end(struct bytes line);
