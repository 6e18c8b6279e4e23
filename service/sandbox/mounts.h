/* These are the descriptor-based mount calls of Linux 5.12, which glibc wraps only from 2.36.
 * They return -1 and set errno. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sandbox/layout.h"

#ifndef FSOPEN_CLOEXEC
#include <linux/mount.h>
#endif

/* No mounting call has a sixth argument. With this there, the call is one by which init builds its
 * sandbox: see inside/filters.c. It is no secret, and a program's call fails with or without it. */
enum { MOUNTING_MARK = 0x6d6f756e };

static inline int mounting_call(long number, long first, long second, long third, long fourth,
                                long fifth)
{
    return (int)syscall(number, first, second, third, fourth, fifth, (long)MOUNTING_MARK);
}
#define MOUNTING_CALL(name, first, second, third, fourth, fifth)                            \
    mounting_call(SYS_##name, (long)(first), (long)(second), (long)(third), (long)(fourth), \
                  (long)(fifth))

static inline int mount_marked(const char *source, const char *path, const char *type,
                               unsigned long flags, const char *options)
{
    return MOUNTING_CALL(mount, source, path, type, flags, options);
}

static inline int tree_clone(const char *path)
{
    return (int)syscall(SYS_open_tree, AT_FDCWD, path,
                        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
}

static inline int tree_restrict(int dir_fd, const char *path, unsigned flags, uint64_t attributes)
{
    struct mount_attr change = {.attr_set = attributes};
    return MOUNTING_CALL(mount_setattr, dir_fd, path, flags, &change, sizeof change);
}

static inline int tree_attach(int tree, const char *path)
{
    return MOUNTING_CALL(move_mount, tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH);
}

/* Sizes the tmpfs behind a file system context. `command` creates or reconfigures it. */
static inline int tmpfs_configure(int context, int64_t bytes, enum fsconfig_command command)
{
    char size[24], inodes[24];
    (void)snprintf(size, sizeof size, "%lld", (long long)bytes);
    (void)snprintf(inodes, sizeof inodes, "%lld", (long long)disk_max_files(bytes));
    if (MOUNTING_CALL(fsconfig, context, FSCONFIG_SET_STRING, "size", size, 0) < 0 ||
        MOUNTING_CALL(fsconfig, context, FSCONFIG_SET_STRING, "nr_inodes", inodes, 0) < 0)
        return -1;
    return MOUNTING_CALL(fsconfig, context, command, NULL, NULL, 0);
}
