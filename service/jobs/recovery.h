/* What becomes of the jobs that the last server left unfinished. */
#pragma once

#include "base/error.h"

/* Queues those that never started, and ends the others. Call it before any job can start. */
int recovery_run(struct error *err);
