/* These functions let the server use a sandbox's writable files. The program may be changing
 * them meanwhile, so no path is ever resolved through a link or into another mount, and
 * nothing that could block is opened. Paths are absolute, as the sandbox sees them, and normalised.
 * Failures are a negative errno: -EROFS in the system's folders, -ELOOP at a link, and -EINVAL
 * at a FIFO or a socket. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "sandbox/sandbox.h"

/* Until the end of the block, this thread uses files as the sandbox's user. The functions below do
 * that by themselves; any other call on a directory that they return needs it. */
#define AS_SANDBOX_USER \
    __attribute__((cleanup(sandbox_user_leave), unused)) bool has_switched = sandbox_user_enter()
bool sandbox_user_enter(void);
void sandbox_user_leave(const bool *has_switched);

/* Opens a regular file, or with O_DIRECTORY a directory. O_CREAT also creates its parents. */
int sandbox_open(const struct sandbox *sandbox, const char *path, int flags);
/* Opens the directory that holds `path`, for calls on its last name, `*ret_name`. */
int sandbox_open_parent(const struct sandbox *sandbox, const char *path, bool create,
                        const char **ret_name);
/* Creates a file in a session that has no name yet, and that can be linked to `path`. */
int sandbox_open_unnamed(const struct sandbox *sandbox, const char *path);
/* Creates or replaces a file, and its parents. */
int sandbox_write_file(const struct sandbox *sandbox, const char *path, struct bytes content);

/* Says whether a path is in one of the folders or links that the template provides. */
bool is_in_system(const struct sandbox *sandbox, const char *path);

/* These are for walking the files by hand. The last three need AS_SANDBOX_USER. */

/* Returns an O_PATH handle on the top of the writable mount that holds `path`. */
int sandbox_open_mount(const struct sandbox *sandbox, const char *path);
/* Opens a relative path as openat() would, but under the rules above. */
int open_beneath(int dir_fd, const char *path, int flags);
/* The same for a regular file, or with O_DIRECTORY a directory, whatever its mode forbids. */
int open_checked(int dir_fd, const char *name, int flags);
/* Does fchmod(), also on an O_PATH handle. */
void change_mode(int handle, mode_t mode);

/* Returns an unnamed, empty file in memory, to be handed to a program. Whatever the program writes
 * to it counts against its memory limit. */
int sandbox_temporary_file(const struct sandbox *sandbox);

struct walked_file {
    const char *path; /* It is relative to where the walk began, and need not be UTF-8. */
    struct stat status;
    int dir_fd;
    const char *name;
};

/* Visits each regular file below a directory, in no order, leaving out __pycache__, what npm has
 * installed, and other mounts. Stops at the first negative result of `visit`, and returns it; or
 * returns 1 if a part could not be entered.
 */
int sandbox_walk(const struct sandbox *sandbox, const char *directory,
                 int (*visit)(void *context, const struct walked_file *file), void *context);
/* Appends the content of a file that is being visited. Returns -EFBIG if it is too large. */
int walked_file_read(const struct walked_file *file, size_t max, struct buffer *out);
