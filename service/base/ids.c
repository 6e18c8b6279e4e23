#include "base/ids.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/codec.h"
#include "base/config.h"

void new_id(const char *kind, char id[ID_SIZE])
{
    char random[21];
    random_hex(random, sizeof random - 1);
    (void)snprintf(id, ID_SIZE, "%s%s%s_%012" PRIx64 "%s", config.node ? config.node : "",
                   config.node ? "-" : "", kind, wall_us() / 1000, random);
}

bool is_node_name(const char *name)
{
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-");
    return size > 0 && size <= NODE_NAME_MAX && !name[size];
}
