/* A file that is put into a sandbox before its program starts. */
#pragma once

#include "base/buffer.h"

struct input_file {
    /* Relative to /workspace, with no "", "." or ".." part. Only a compiler's output may instead be
     * an absolute path. */
    const char *path;
    struct bytes content;
    bool always_returned; /* It is among the run's files even if the run left it unchanged. */
    bool is_executable;
};
