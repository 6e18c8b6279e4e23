/* The workspace's files before a call, to tell afterwards which it created or changed. */
#pragma once

#include "sandbox/files.h"

struct file_versions {
    struct file_version *items; /* sorted */
    size_t count;
};

struct file_versions file_versions_read(const struct sandbox *sandbox);
/* Whether the file is as it was, and where it was. */
bool file_versions_have(void *versions, const struct walked_file *file);
void file_versions_free(struct file_versions *versions);
