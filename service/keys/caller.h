/* Who is asking. A plain value: copy it freely. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/config.h"

enum role { ROLE_USER, ROLE_METRICS, ROLE_ADMIN };
extern const char *const role_names[]; /* NULL-ended */

enum { OWNER_SIZE = 65 };

struct caller {
    char owner[OWNER_SIZE]; /* the key's name; "" before any key exists, when the role is admin */
    int64_t key_serial;     /* tells its key from every other, of that name too; 0 for none */
    enum role role;
    enum analysis_mode analysis; /* the default mode, and the laxest that it may ask for */
    int64_t max_running;         /* 0 for no ceiling */
};

static inline bool caller_may_see(const struct caller *caller, const char *owner)
{
    return caller->role == ROLE_ADMIN || !strcmp(caller->owner, owner);
}
