/* A capture keeps one stream of output. Past the limit, it keeps the start and the end. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

struct capture {
    size_t limit;
    /* This is UTF-8, and only grows. It holds the start, and after capture_end() all that is
     * kept. */
    struct buffer text;
    bool truncated; /* capture_end() sets this. */

    size_t start_size; /* `text` was made from this many bytes. */
    bool start_is_full;
    struct buffer rest;
    uint64_t dropped;
};

/* Each returns what was added to the kept start. That is valid until the next call. */
struct bytes capture_add(struct capture *capture, struct bytes output);
struct bytes capture_end(struct capture *capture);
