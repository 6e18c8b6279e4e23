/* The one way in, for a single job and for the jobs of a batch alike. */
#pragma once

#include "jobs/idempotency.h"
#include "jobs/job.h"

/* Admits the jobs, stores what must not be lost, and queues them. If this fails, nothing runs and
 * nothing is left. The caller keeps its references. */
int intake_accept(struct job *const *jobs, size_t count, const struct claim *claim,
                  struct error *err);
/* Makes admitted jobs live. */
void intake_queue(struct lane *lane, struct job *const *jobs, size_t count);
