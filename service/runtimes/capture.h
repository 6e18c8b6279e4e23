/* One stream of output, bounded: past the limit, its start and its end are kept. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

struct capture {
    size_t limit;
    struct buffer text; /* UTF-8, and never taken back: the start, and after the end all of it */
    bool truncated;     /* after the end */

    size_t start_size; /* of the bytes that `text` was made from */
    bool start_is_full;
    struct buffer rest;
    uint64_t dropped;
};

/* Each returns what was added to the kept start. That is valid until the next call. */
struct bytes capture_add(struct capture *capture, struct bytes output);
struct bytes capture_end(struct capture *capture);
