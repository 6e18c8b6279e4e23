/* Compiles a program in a sandbox of its own, under the compiler's limits. Recent builds are kept
 * in memory, so that one program that is run over many inputs compiles once. */
#pragma once

#include "exec/streams.h"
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
/* A build that may run the caller's own code is also held to the operator's ceilings. */
struct limits compile_limits(const struct program *program);
/* Cuts a compiler's messages to the program's `output_bytes`. The caller frees `text`. */
struct capture compile_cut_messages(const struct program *program, struct bytes messages);
void compile_cache_clear(void);
