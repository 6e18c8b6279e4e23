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

int64_t nanoseconds(struct timespec time);
/* File times advance in ticks of a few milliseconds, and a change within one would not show. This
 * waits for the next, and returns false if the time lies further ahead than that. */
bool await_tick_after(int64_t changed_ns);
