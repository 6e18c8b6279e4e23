/* A program's source files: what they are called, and what is written to them. */
#pragma once

#include "languages/program.h"

/* Returns the name of the file in /workspace that the code goes to. The caller frees it. */
char *sources_main_file(const struct program *program);
/* Returns a word of the language's commands, with the program's `main_file` for the language's. */
const char *sources_rename(const struct program *program, const char *word);
/* Tells whether an input file's path matches the language's `sources`. */
bool sources_include(const struct language *language, const char *path);
/* Appends the main file's name, and then the paths of the input files that match the language's
 * `sources`. It leaves out those that compile_args names, since a compiler may refuse a file given
 * twice. */
void sources_add_paths(const struct program *program, struct strings *paths);
/* Returns what is written for an input file. A source or a compile script loses its BOM, and its
 * line ends are those that the language wants. If that takes a copy, `storage` owns it. */
struct bytes sources_file_text(const struct program *program, const struct input_file *file,
                               struct strings *storage);
