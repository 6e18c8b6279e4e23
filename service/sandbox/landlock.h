/* The parts of Landlock's interface that some distributions' headers lack. */
#pragma once

#include <fcntl.h>
#include <linux/landlock.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "base/cleanup.h"

#define ACCESS_UP_TO_REFER ((1ULL << 14) - 1) /* It needs version 2. */
#define ACCESS_TRUNCATE (1ULL << 14)          /* It needs version 3. */
#define ACCESS_BIND_TCP 1ULL                  /* It needs version 4. */
#define SCOPE_SOCKETS_AND_SIGNALS 3ULL        /* It needs version 6. */

struct ruleset_attributes {
    uint64_t handled_files, handled_network, scoped;
};

/* Returns -1 and sets errno on failure. */
static inline int allow_beneath(int ruleset, const char *path, uint64_t access)
{
    auto_close int place = open(path, O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {.allowed_access = access, .parent_fd = place};
    if (place < 0)
        return -1;
    return (int)syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0);
}
