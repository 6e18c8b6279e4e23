/* Copies a run's files into /workspace, and those that it made or changed out again. */
#pragma once

#include "exec/input_file.h"
#include "exec/outcome.h"
#include "sandbox/files.h"

void input_files_sort(struct input_file *files, size_t count);
/* Looks in sorted files. Returns NULL if none has that path. */
const struct input_file *input_files_find(const struct input_file *files, size_t count,
                                          const char *path);

/* Returns -ENOSPC, naming the limit, if they do not fit. */
int workspace_write(const struct sandbox *sandbox, const struct input_file *files, size_t count,
                    struct error *err);

/* Recognises the files that a run left as they were. Either function may be NULL. */
struct unchanged_test {
    void *context;
    bool (*by_status)(void *context, const struct walked_file *file);
    bool (*by_content)(void *context, const struct walked_file *file, struct bytes content);
};

/* Adds the other regular files to the outcome, with a warning if some had to be left out. */
void workspace_collect(const struct sandbox *sandbox, const struct unchanged_test *unchanged,
                       struct outcome *outcome);
