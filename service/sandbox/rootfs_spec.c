#include "sandbox/rootfs_spec.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/wire.h"

static void append(struct rootfs_spec *rootfs, struct root_entry entry)
{
    rootfs->entries = xrealloc(rootfs->entries, rootfs->entry_count + 1, sizeof *rootfs->entries);
    rootfs->entries[rootfs->entry_count++] = entry;
}

void rootfs_spec_add(struct rootfs_spec *rootfs, enum entry_kind kind, const char *path,
                     struct bytes source)
{
    char *copy = xmemdup(source.data, source.size);
    append(rootfs, (struct root_entry){kind, xstrdup(path), {copy, source.size}, copy});
}

void rootfs_spec_add_asset(struct rootfs_spec *rootfs, const char *path, struct bytes content)
{
    append(rootfs, (struct root_entry){ENTRY_FILE, xstrdup(path), content});
}

void rootfs_spec_free(struct rootfs_spec *rootfs)
{
    for (size_t i = 0; i < rootfs->entry_count; i++) {
        free(rootfs->entries[i].path);
        free(rootfs->entries[i].copy);
    }
    free(rootfs->entries);
    strings_free(&rootfs->argv);
    strings_free(&rootfs->env);
    *rootfs = (struct rootfs_spec){0};
}

void rootfs_spec_encode(const struct rootfs_spec *rootfs, struct buffer *out)
{
    wire_add_strings(out, &rootfs->argv);
    wire_add_strings(out, &rootfs->env);
    wire_add_integer(out, rootfs->shares_network);
    for (size_t i = 0; i < rootfs->entry_count; i++) {
        wire_add_integer(out, rootfs->entries[i].kind);
        wire_add_text(out, rootfs->entries[i].path);
        wire_add(out, rootfs->entries[i].source);
    }
}

bool rootfs_spec_decode(struct bytes encoded, struct rootfs_spec *out)
{
    struct wire_reader reader = {encoded};
    wire_read_strings(&reader, &out->argv);
    wire_read_strings(&reader, &out->env);
    out->shares_network = wire_read_integer(&reader);
    while (reader.rest.size && !reader.broken) {
        enum entry_kind kind = (enum entry_kind)wire_read_integer(&reader);
        const char *path = wire_read_text(&reader);
        rootfs_spec_add(out, kind, path, wire_read(&reader));
    }
    return !reader.broken && out->argv.count;
}
