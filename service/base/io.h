/* Whole reads and writes. These return 0 or a negative errno, and leave the wording to callers. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

int write_all(int fd, struct bytes data);
/* Appends until the end of the file; -EFBIG if that would add more than `most` bytes. */
int read_all(int fd, size_t most, struct buffer *out);
int read_file_at(int dir_fd, const char *path, size_t most, struct buffer *out);
/* Writes to a file that exists, as those of /proc and of cgroups do. */
int write_setting_at(int dir_fd, const char *path, const char *value);
/* Creates a directory and its missing parents. */
int make_directories(const char *path, unsigned mode);
/* Removes a file or a whole tree, following no link. A missing one is no error. */
int remove_tree_at(int dir_fd, const char *name);
/* A descriptor of an unchangeable file in memory, at offset 0; or a negative errno. */
int sealed_file(const char *name, struct bytes content);
/* The same in two steps, for a file that is handed out before its content is known. */
int sealable_file(const char *name);
int seal_file(int fd, struct bytes content);
/* Waits for `events`; -ETIMEDOUT past the deadline. */
int await_fd(int fd, short events, int64_t deadline);
