/* One program, from a fresh sandbox to its outcome, on the calling thread. */
#pragma once

#include "exec/observer.h"
#include "languages/program.h"

/* Fills an initialised `outcome` with a final status. A fault of the service or the host is
 * STATUS_INTERRUPTED, with its cause in `error`. When this returns, the program's processes have
 * been killed. */
void run_program(const struct program *program, const struct run_observer *observer,
                 struct outcome *outcome);

/* Returns the most memory that a run can need at once: its own limit, or its compiler's. */
int64_t run_memory_need(const struct program *program);
