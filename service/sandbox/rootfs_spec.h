/* A rootfs spec describes a template as data: the root file system that it and its sandboxes
 * see, and the command that it runs. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/strings.h"

enum entry_kind {
    ENTRY_DIRECTORY,
    ENTRY_FILE,          /* `source` is the content. */
    ENTRY_LINK,          /* `source` is the target. */
    ENTRY_COPY,          /* `source` is a host path, of which the public part is copied. */
    ENTRY_BIND,          /* `source` is a host path, which is shown read-only. */
    ENTRY_BIND_WRITABLE, /* A spec may have one of these at most. */
    ENTRY_DEVICE,        /* `source` is a host device. */
    ENTRY_SCRATCH,       /* This tmpfs is the template's own, and each sandbox mounts over it. */
    ENTRY_OVERLAY,       /* The files of `source`, a directory of this root, join the path's. */
    ENTRY_HIDDEN,        /* The path is covered up, in case a bind mount brought it in. */
};

struct root_entry {
    enum entry_kind kind;
    char *path; /* It is absolute, and its parents are created. */
    struct bytes source;
    char *copy; /* This holds `source`, unless that lasts as long as the process. */
};

struct rootfs_spec {
    struct root_entry *entries; /* They are created in order. */
    size_t entry_count;
    struct strings argv, env;
    /* The host's network is for installing packages, never for a user's program. */
    bool shares_network;
};

void rootfs_spec_add(struct rootfs_spec *rootfs, enum entry_kind kind, const char *path,
                     struct bytes source);
/* Adds a file without copying its content, which must last as long as the process. */
void rootfs_spec_add_asset(struct rootfs_spec *rootfs, const char *path, struct bytes content);
void rootfs_spec_free(struct rootfs_spec *rootfs);
#define auto_rootfs_spec __attribute__((cleanup(rootfs_spec_free)))

void rootfs_spec_encode(const struct rootfs_spec *rootfs, struct buffer *out);
bool rootfs_spec_decode(struct bytes encoded, struct rootfs_spec *out);
