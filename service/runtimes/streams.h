/* The standard streams of one process or call. */
#pragma once

#include "runtimes/outcome.h"
#include "sandbox/process.h"

struct streams {
    int theirs[3];          /* stdin, stdout and stderr */
    int ours[STREAM_COUNT]; /* for watch() */
};

#define STREAMS_INIT  \
    {                 \
        {-1, -1, -1}, \
        {             \
            -1, -1    \
        }             \
    }

int streams_open(struct streams *streams, struct error *err);
/* Once, before the program can read it. */
int streams_set_input(const struct streams *streams, struct bytes input, struct error *err);
/* Has every program that is started with `env` write whole lines to this stdout at once. */
void streams_buffer_by_lines(const struct streams *streams, struct strings *env);
/* Once they have been handed over. */
void streams_close_theirs(struct streams *streams);
void streams_close(struct streams *streams);
