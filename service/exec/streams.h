/* These are the standard streams of one process or call, and what is kept of its output. */
#pragma once

#include "base/buffer.h"
#include "exec/outcome.h"
#include "sandbox/process.h"

struct streams {
    int theirs[3];          /* These are stdin, stdout and stderr. */
    int ours[STREAM_COUNT]; /* watch() reads these. */
};

#define STREAMS_INIT  \
    {                 \
        {-1, -1, -1}, \
        {             \
            -1, -1    \
        }             \
    }

int streams_open(struct streams *streams, struct error *err);
/* Call this once, before the program can read it. */
int streams_set_input(const struct streams *streams, struct bytes input, struct error *err);
/* Has every program that is started with `env` write whole lines to this stdout at once. */
void streams_buffer_by_lines(const struct streams *streams, struct strings *env);
/* Puts a pipe that others already write to in the place of a stream's own, and takes over its
 * reading end. What the pipe holds now is dropped. */
int streams_adopt(struct streams *streams, enum stream stream, int pipe);
/* Call this once they have been handed to the process. */
void streams_close_theirs(struct streams *streams);
void streams_close(struct streams *streams);

/* A capture keeps one stream of output. Past the limit, it keeps the start and the end. */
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

/* These two are for a capture that has not ended. */

/* Returns the size that `text` would have if nothing were held back or dropped. */
size_t capture_size(const struct capture *capture);
/* Adds to `out` whole characters from the end of what follows the start, at most `max` bytes of it.
 * Returns how many bytes lie between the start and those. */
size_t capture_tail(const struct capture *capture, size_t max, struct buffer *out);
