/* Compiling, in a sandbox of its own under the compiler's limits, and at most once for equal work.
 */
#pragma once

#include "runtimes/run.h"

/* A descriptor of the executable. With -1, `outcome` is final, and says why. `files` are those of
 * the workspace, the main file among them. */
int compile(const struct program *program, const struct input_file *files, size_t file_count,
            int cancel_fd, struct outcome *outcome);
