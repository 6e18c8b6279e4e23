/* Files built into the binary by cordon_embed() in cmake/Layer.cmake. */
#pragma once

#include "base/buffer.h"

/* The files that match one pattern are sorted by name. A table ends with a row that has no name,
 * and a NUL follows each content. */
struct asset {
    const char *name;
    const char *start, *end;
};

static inline struct bytes asset_bytes(const struct asset *asset)
{
    return (struct bytes){asset->start, (size_t)(asset->end - asset->start)};
}

static inline const struct asset *asset_find(const struct asset *table, const char *name)
{
    while (table->name && strcmp(table->name, name) != 0)
        table++;
    return table->name ? table : NULL;
}
