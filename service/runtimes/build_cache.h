/* Recent builds, in memory and bounded, so that one program over many inputs compiles once. */
#pragma once

#include "base/codec.h"

struct build {
    int exit_code;         /* the compiler's */
    struct buffer content; /* the executable; or after a failure, the compiler's messages */
    bool is_passing;       /* a failure that might not happen again */
};

void build_free(struct build *build);

enum cache_answer { CACHE_FOUND, CACHE_YOURS_TO_BUILD, CACHE_CANCELLED };

/* Copies the build, waiting for it if another thread is making it. */
enum cache_answer build_cache_get(const char *key, int cancel_fd, struct build *ret);
/* Must follow CACHE_YOURS_TO_BUILD. With NULL, nothing is kept, and the next asker builds. */
void build_cache_put(const char *key, const struct build *build);
void build_cache_clear(void);
