/* Turns the commands in a language's file into ones that a sandbox can start. */
#pragma once

#include "languages/program.h"
#include "sandbox/process.h"
#include "sandbox/rootfs_spec.h"

/* Describes the system's root with the scripts of inside/ added, which the strategies need. */
void languages_describe_root(struct rootfs_spec *rootfs);

/* Appends the words of a command, with numbers in place of "{memory_mb}" and the like. */
void language_add_words(const struct strings *words, const struct limits *limits,
                        struct strings *argv);
/* Sets the language's own variables, with the same numbers. */
void language_add_variables(const struct language *language, const struct limits *limits,
                            struct strings *env);
/* Appends the compiler's command. The program's own arguments for it replace the word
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
