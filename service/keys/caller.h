/* Who is making a request. This is a plain value, and may be copied freely. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/config.h"

enum role { ROLE_USER, ROLE_METRICS, ROLE_ADMIN };
extern const char *const role_names[]; /* The list ends with NULL. */

enum { OWNER_SIZE = 65 };

struct caller {
    /* The key's name. Before any key exists it is empty, and the role is admin. */
    char owner[OWNER_SIZE];
    /* This tells the key from earlier and later keys of the same owner. It is 0 without a key. */
    int64_t key_serial;
    enum role role;
    enum analysis_mode analysis; /* The default mode, and the laxest that it may ask for. */
    int64_t max_running;         /* 0 means no limit, here and in the next. */
    int64_t max_rate;
};

static inline bool caller_may_see(const struct caller *caller, const char *owner)
{
    return caller->role == ROLE_ADMIN || !strcmp(caller->owner, owner);
}
