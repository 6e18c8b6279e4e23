/* The programs that `cordon bench` sends. */
#pragma once

#include <stdbool.h>

struct work {
    const char *language;
    /* The code is these two around a number that is new each time, and prints that number. */
    const char *before, *after;
    bool in_session;
};

extern const char *const work_names[]; /* NULL-ended, and in step with `works` */
extern const struct work works[];
