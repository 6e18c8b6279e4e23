/* The limits of a run, as one table. */
#pragma once

#include <stdint.h>

#define MIB (INT64_C(1) << 20)

enum limit {
    LIMIT_TIMEOUT_MS,
    LIMIT_CPU_MS,
    LIMIT_CPU_PERCENT,
    LIMIT_MEMORY_MB,
    LIMIT_PROCESSES,
    LIMIT_OUTPUT_BYTES,
    LIMIT_DISK_MB,
    LIMIT_NETWORK_MB,
    LIMIT_TOOL_TIMEOUT_MS,
    LIMIT_COUNT,
};

/* 0 is "not set". Once defaults are applied, only LIMIT_CPU_MS can be 0. */
struct limits {
    int64_t of[LIMIT_COUNT];
};

struct limit_range {
    int64_t min, default_value, max;
};

extern const char *const limit_names[LIMIT_COUNT + 1]; /* NULL-ended */

/* As built in. What an operator chose is in `config`. */
struct limit_range limit_range(enum limit limit);
struct limits limits_default(void);

/* The cores that this process may run on. */
int core_count(void);
