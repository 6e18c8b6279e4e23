/* Turns the outcome of a job into its record, and shows its end to those who wait. */
#pragma once

#include "jobs/job.h"

/* Makes the summary and the rest of the record. The job still looks unfinished afterwards. */
void finalize_prepare(struct job *job);

/* Shows the end of a job whose record is in the store. It is then no longer live, so this may free
 * it. */
void finalize_publish(struct job *job);
/* Shows the end of a job whose record the store would not take. Readers are told to come back, and
 * finalize_publish() follows once it is stored. */
void finalize_publish_unstored(struct job *job);
