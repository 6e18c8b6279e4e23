/* How each language is found and started. A new language is a row in language.c. */
#pragma once

#include "runtimes/program.h"
#include "sandbox/process.h"

struct language_row {
    const char *name, *main_file;
    const char *aliases[4];
    const char *commands[3]; /* the first that is installed serves; none for Python */
    /* Arguments that make it print its version, and then how many threads it keeps for itself. */
    const char *probe[5];
    /* For a compiled one, the compiler's arguments, which write COMPILED_PROGRAM. */
    const char *compile[12];
    /* Adds the words before the program's own arguments. */
    void (*set_command)(const struct program *program, bool is_warm, struct command_line *command);
    /* Whether a program works the same if its runtime was started ahead: see standby.h. */
    bool (*suits_standby)(const struct program *program);
    bool strips_carriage_returns;
};

#define COMPILED_PROGRAM "/tmp/main"

struct installation {
    char *command; /* as a sandbox sees it; NULL if the language is not installed */
    char version[64];
    int own_threads; /* which do not count as the program's */
};

const struct language_row *language_row(enum language language);
const struct installation *language_installation(enum language language);

/* Tries each language in a sandbox. */
void languages_discover(void);
void languages_forget(void);

/* The program's limits, with room for its runtime's own threads. */
struct limits language_sandbox_limits(const struct program *program);
/* The words and variables that run it. */
void language_describe_command(const struct program *program, bool is_warm,
                               struct command_line *command);
/* The text of the main file, to free. */
struct buffer language_main_text(enum language language, struct bytes code);
/* For a shell script: a Python that it starts does not buffer through libc, where the shim helps.
 */
void language_unbuffer_python(const struct program *program, struct strings *env);
