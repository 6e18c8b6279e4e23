#pragma once

#include "base/error.h"

/* A single host shows a queued job from memory, and replicas show it from its row. This gives the
 * queued jobs in the open store the rows that a replica would have written. */
int queued_jobs_complete(struct error *err);
