#include "sandbox/blueprint.h"

#include <stdlib.h>

#include "base/alloc.h"
#include "base/wire.h"

void blueprint_add(struct blueprint *blueprint, enum entry_kind kind, const char *path,
                   struct bytes source)
{
    blueprint->entries =
        xrealloc(blueprint->entries, blueprint->entry_count + 1, sizeof *blueprint->entries);
    struct root_entry *entry = &blueprint->entries[blueprint->entry_count++];
    *entry = (struct root_entry){.kind = kind, .path = xstrdup(path)};
    buffer_add(&entry->source, source.data, source.size);
}

void blueprint_free(struct blueprint *blueprint)
{
    for (size_t i = 0; i < blueprint->entry_count; i++) {
        free(blueprint->entries[i].path);
        buffer_free(&blueprint->entries[i].source);
    }
    free(blueprint->entries);
    strings_free(&blueprint->argv);
    strings_free(&blueprint->env);
    *blueprint = (struct blueprint){0};
}

void blueprint_encode(const struct blueprint *blueprint, struct buffer *out)
{
    wire_add_strings(out, &blueprint->argv);
    wire_add_strings(out, &blueprint->env);
    wire_add_integer(out, blueprint->shares_network);
    for (size_t i = 0; i < blueprint->entry_count; i++) {
        wire_add_integer(out, blueprint->entries[i].kind);
        wire_add_text(out, blueprint->entries[i].path);
        wire_add(out, buffer_bytes(&blueprint->entries[i].source));
    }
}

bool blueprint_decode(struct bytes encoded, struct blueprint *out)
{
    struct wire_reader reader = {encoded};
    wire_read_strings(&reader, &out->argv);
    wire_read_strings(&reader, &out->env);
    out->shares_network = wire_read_integer(&reader);
    while (reader.rest.size && !reader.broken) {
        enum entry_kind kind = (enum entry_kind)wire_read_integer(&reader);
        const char *path = wire_read_text(&reader);
        blueprint_add(out, kind, path, wire_read(&reader));
    }
    return !reader.broken && out->argv.count;
}
