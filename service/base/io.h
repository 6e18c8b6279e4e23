/* Helpers for files and directories. Unless noted, they return 0 or a negative errno, and the
 * caller words the error. */
#pragma once

#include <dirent.h>
#include <stdint.h>

#include "base/buffer.h"

int write_all(int fd, struct bytes data);
/* Appends the rest of the file. Returns -EFBIG if that exceeds the given size. */
int read_all(int fd, size_t max, struct buffer *out);
/* Copies the rest of a file. Returns how many bytes that was. */
int64_t copy_all(int from_fd, int to_fd);
int read_file_at(int dir_fd, const char *path, size_t max, struct buffer *out);
/* Writes to an existing file, such as a setting in /proc or in a cgroup. */
int write_setting_at(int dir_fd, const char *path, const char *value);
/* Creates a directory and its missing parents. */
int make_directories(const char *path, unsigned mode);

/* Opens a directory for listing, unless it is a link. Returns NULL and sets errno on failure. */
DIR *directory_open_at(int dir_fd, const char *name);
/* Returns the name of the next entry other than "." and "..", or NULL at the end. */
const char *directory_next(DIR *directory);
void directory_close(DIR **directory);
#define auto_directory __attribute__((cleanup(directory_close)))

/* Removes a file or a whole tree, following no link. A missing one is no error. */
int remove_tree_at(int dir_fd, const char *name);
/* Returns a descriptor of an immutable file in memory, at offset 0, or a negative errno. */
int sealed_file(const char *name, struct bytes content);
/* These do the same in two steps, for a file that is handed out before its content is known. */
int sealable_file(const char *name);
int seal_file(int fd, struct bytes content);
/* Returns a file in memory for two processes to map. Its size is fixed, since the one would be
 * killed on reading it if the other could shrink it. */
int shared_file(const char *name, size_t size);
/* Waits for `events`. Returns -ETIMEDOUT once the deadline has passed. */
int await_fd(int fd, short events, int64_t deadline);
