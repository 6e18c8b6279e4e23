/* Turns the commands in a language's file into ones that a sandbox can start. */
#pragma once

#include "languages/program.h"
#include "sandbox/process.h"
#include "sandbox/rootfs_spec.h"

/* Describes the system's root with the scripts of inside/ added, which the strategies need. */
void languages_describe_root(struct rootfs_spec *rootfs);
/* Looks up each language's commands, and runs its `version` command in a sandbox. */
void languages_discover(void);

/* Appends the words of a command, with the memory limit in place of each "{memory_mb}". */
void language_add_words(const struct strings *words, const struct limits *limits,
                        struct strings *argv);
/* Does that for the compiler. The program's own arguments for it replace the word
 * "{compile_args}", or else go last. */
void language_add_compile_command(const struct program *program, const struct limits *limits,
                                  struct strings *argv);
/* Returns the program's limits, with room for its runtime's own threads. */
struct limits language_sandbox_limits(const struct program *program);
/* Fills in the words and variables that run the program. */
void language_describe_command(const struct program *program, bool is_warm,
                               struct command_line *command);
/* Adds those of the language's `line_buffered_env` that the program wants and `env` lacks. */
void language_add_buffering_variables(const struct program *program, struct strings *env);
