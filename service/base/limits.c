#include "base/limits.h"

#include <sched.h>
#include <stddef.h>

const char *const limit_names[LIMIT_COUNT + 1] = {
    [LIMIT_TIMEOUT_MS] = "timeout_ms",
    [LIMIT_CPU_MS] = "cpu_ms",
    [LIMIT_CPU_PERCENT] = "cpu_percent",
    [LIMIT_MEMORY_MB] = "memory_mb",
    [LIMIT_PROCESSES] = "processes",
    [LIMIT_OUTPUT_BYTES] = "output_bytes",
    [LIMIT_DISK_MB] = "disk_mb",
    [LIMIT_NETWORK_MB] = "network_mb",
    [LIMIT_TOOL_TIMEOUT_MS] = "tool_timeout_ms",
};

static const struct limit_range ranges[LIMIT_COUNT] = {
    [LIMIT_TIMEOUT_MS] = {1, 10000, 600000},   [LIMIT_CPU_MS] = {1, 0, 600000},
    [LIMIT_CPU_PERCENT] = {1, 100, 100}, /* the most is per core */
    [LIMIT_MEMORY_MB] = {16, 256, 4096},       [LIMIT_PROCESSES] = {1, 256, 512},
    [LIMIT_OUTPUT_BYTES] = {1, MIB, 16 * MIB}, [LIMIT_DISK_MB] = {1, 64, 1024},
    [LIMIT_NETWORK_MB] = {1, 1024, 16384},     [LIMIT_TOOL_TIMEOUT_MS] = {1, 300000, 3600000},
};

struct limit_range limit_range(enum limit limit)
{
    struct limit_range range = ranges[limit];
    if (limit == LIMIT_CPU_PERCENT)
        range.max *= core_count();
    return range;
}

struct limits limits_default(void)
{
    struct limits limits;
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        limits.of[limit] = ranges[limit].default_value;
    return limits;
}

int core_count(void)
{
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}
