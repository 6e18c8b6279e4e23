/* A template as data: the root that it and its sandboxes see, and the command that it runs. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/strings.h"

enum entry_kind {
    ENTRY_DIRECTORY,
    ENTRY_FILE,          /* `source` is the content */
    ENTRY_LINK,          /* `source` is the target */
    ENTRY_BIND,          /* `source` is a host path, shown read-only */
    ENTRY_BIND_WRITABLE, /* at most one */
    ENTRY_DEVICE,        /* `source` is a host device */
    ENTRY_SCRATCH,       /* a tmpfs for the template itself, which its sandboxes cover */
    ENTRY_HIDDEN,        /* covered, should a bind have brought it in */
};

struct root_entry {
    enum entry_kind kind;
    char *path; /* absolute; its parents are created */
    struct buffer source;
};

struct blueprint {
    struct root_entry *entries; /* carried out in order */
    size_t entry_count;
    struct strings argv, env;
    bool shares_network; /* the host's: for installing packages, never for a user's program */
};

void blueprint_add(struct blueprint *blueprint, enum entry_kind kind, const char *path,
                   struct bytes source);
void blueprint_free(struct blueprint *blueprint);
#define auto_blueprint __attribute__((cleanup(blueprint_free)))

void blueprint_encode(const struct blueprint *blueprint, struct buffer *out);
bool blueprint_decode(struct bytes encoded, struct blueprint *out);
