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

static inline int tree_clone(const char *path)
{
    return (int)syscall(SYS_open_tree, AT_FDCWD, path,
                        OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
}

static inline int tree_restrict(int dir_fd, const char *path, unsigned flags, uint64_t attributes)
{
    struct mount_attr change = {.attr_set = attributes};
    return (int)syscall(SYS_mount_setattr, dir_fd, path, flags, &change, sizeof change);
}

static inline int tree_attach(int tree, const char *path)
{
    return (int)syscall(SYS_move_mount, tree, "", AT_FDCWD, path, MOVE_MOUNT_F_EMPTY_PATH);
}

/* Sizes the tmpfs behind a file system context. `command` creates or reconfigures it. */
static inline int tmpfs_configure(int context, int64_t bytes, enum fsconfig_command command)
{
    char size[24], inodes[24];
    (void)snprintf(size, sizeof size, "%lld", (long long)bytes);
    (void)snprintf(inodes, sizeof inodes, "%lld", (long long)disk_max_files(bytes));
    if (syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "size", size, 0) < 0 ||
        syscall(SYS_fsconfig, context, FSCONFIG_SET_STRING, "nr_inodes", inodes, 0) < 0)
        return -1;
    return (int)syscall(SYS_fsconfig, context, command, NULL, NULL, 0);
}
