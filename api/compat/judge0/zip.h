/* A submission's `additional_files`. Nothing here touches a disk. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "exec/input_file.h"

enum { ZIP_MAX_FILE_KB = 10240, ZIP_MAX_ENTRIES = 10000 };

struct zip_reader {
    void *context;
    int64_t max_bytes; /* This bounds the sizes of all the files together. */
    /* It is asked before this much more memory is used, and may refuse. */
    int (*reserve)(void *context, int64_t bytes, struct error *err);
    /* It is given each regular file, with its normal path under /workspace, and may take over the
     * content. */
    void (*add)(void *context, const char *path, struct buffer *content, bool is_executable);
};

/* Refuses a link, a path that leads out, and a file or a total that is too large. */
int zip_unpack(struct bytes content, const struct zip_reader *reader, struct error *err);
/* Appends an archive that holds the files uncompressed. */
int zip_pack(const struct input_file *files, size_t count, struct buffer *out, struct error *err);
