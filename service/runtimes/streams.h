/* These are the standard streams of one process or call, and what is kept of its output. */
#pragma once

#include "runtimes/outcome.h"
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
/* Call this once they have been handed to the process. */
void streams_close_theirs(struct streams *streams);
void streams_close(struct streams *streams);
