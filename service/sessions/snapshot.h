/* The workspace's files before a call, to tell afterwards which it created or changed. */
#pragma once

#include "sandbox/files.h"

struct snapshot {
    struct file_version *versions; /* sorted */
    size_t count;
};

struct snapshot snapshot_take(const struct sandbox *sandbox);
/* Whether the file is as it was, and where it was. */
bool snapshot_has(void *snapshot, const struct walked_file *file);
void snapshot_free(struct snapshot *snapshot);
