/* What becomes of the jobs that the last server left unfinished. */
#pragma once

#include "base/error.h"

/* Queues again those that never started, and ends the others. Before scheduler_start(). */
int recovery_run(struct error *err);
