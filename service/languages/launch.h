/* Runs one command in a fresh sandbox. Sandboxes and their processes are made ahead, so one can die
 * while it waits. If that happens before it has read its command, nothing ran, and the command goes
 * to another. Once it has been read, the command is never started again. */
#pragma once

#include "exec/execute.h"
#include "languages/program.h"

struct launch {
    /* Either a program, whose language chooses the command and the kind of sandbox... */
    const struct program *program;
    /* ...or a command, which starts cold with the system's variables beneath its own. */
    const struct command_line *command;
    const int *executable_fd; /* If not NULL, this runs in place of the first word. */
    const struct input_file *files;
    size_t file_count;
    int64_t extra_disk_mb; /* Room for files that do not count toward the disk limit. */
    struct execution execution;
};

/* Fills an initialised outcome, apart from its files. `ret` is left empty if no sandbox could be
 * prepared; otherwise it holds the one that was used, for the caller to read and then leave. */
void launch(const struct launch *spec, struct ready_sandbox *ret, struct outcome *outcome);

/* Runs one of the service's own commands. */
void launch_own(const struct command_line *command, const struct limits *limits,
                struct outcome *outcome);
