/* What a build printed: UTF-8, of bounded size, and without credentials. Lines are redacted whole,
 * before anything is cut, so that no cut can leave half of a secret. */
#pragma once

#include "base/strings.h"
#include "runtimes/capture.h"

struct build_log {
    struct strings secrets;
    struct buffer unfinished_line;
    struct capture kept;
};

#define BUILD_LOG_INIT            \
    {                             \
        .kept = {.limit = 65536 } \
    }

void build_log_add(struct build_log *log, struct bytes output);
/* Its start, as far as that is known. */
struct bytes build_log_so_far(const struct build_log *log);
/* All that is kept, to free(); the rest is freed. An unfinished line is left out. */
char *build_log_end(struct build_log *log);
