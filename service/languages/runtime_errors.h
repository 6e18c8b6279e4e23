/* Some of what befalls a program shows only in its runtime's messages. A runtime with a heap limit
 * of its own gives up before the kernel would kill it, and one that makes its system calls without
 * the C library is not seen by the shim that reports denials. */
#pragma once

#include "exec/observer.h"
#include "languages/program.h"

/* Tells whether a process failed with one of the language's `out_of_memory` messages. */
bool runtime_ran_out_of_memory(const struct language *language, const struct outcome *outcome);
/* Amends a final outcome by the language's `out_of_memory` and `denials`. */
void runtime_errors_apply(const struct program *program, const struct run_observer *observer,
                          struct outcome *outcome);
