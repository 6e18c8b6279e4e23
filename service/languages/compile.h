/* Compiles a program in a sandbox of its own, under the compiler's limits. Recent builds are kept
 * in memory, so that one program that is run over many inputs compiles once. */
#pragma once

#include "languages/run.h"

struct build {
    struct bytes messages; /* The compiler printed these, such as warnings. */
    /* Either the language's one `executable`, or every file that the compiler made or changed in
     * /workspace and /tmp. */
    struct input_file *files;
    size_t file_count;
    struct buffer content; /* Holds the paths and contents of `files`. */
};

void build_free(struct build *build);

/* `files` are those of the workspace, with the main file, sorted by path. On a failure `outcome` is
 * final and says why. */
bool compile(const struct program *program, const struct input_file *files, size_t file_count,
             const struct run_observer *observer, struct build *ret, struct outcome *outcome);
/* The compiler's memory limit, for a program whose own is `program_mb`. */
int64_t compile_memory_mb(int64_t program_mb);
void compile_cache_clear(void);
