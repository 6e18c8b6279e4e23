/* Subcommands. Each is `int command_NAME(int argc, char **argv)`, which gets the words after its
 * name and returns the exit status, and a line in the same file:
 *
 *     COMMAND(NAME, "What it does, for the help");
 */
#pragma once

#include <stdbool.h>

#include "base/flags.h"

enum { EXIT_USAGE = 2 };

struct command {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
    struct command *next;
};

void command_register(struct command *command);

#define COMMAND(name, summary)                                     \
    int command_##name(int argc, char **argv);                     \
    static struct command name##_row;                              \
    __attribute__((constructor)) static void register_##name(void) \
    {                                                              \
        command_register(&name##_row);                             \
    }                                                              \
    static struct command name##_row = {#name, summary, command_##name, NULL}

/* These are listed in commands.c. */
int command_backup(int argc, char **argv);
int command_doctor(int argc, char **argv);
int command_keys(int argc, char **argv);

/* Runs the command that argv[1] names. */
int commands_run(int argc, char **argv);

/* Prints the error and returns the exit status, which is EXIT_USAGE for a wrong command line. */
int command_fail(const struct error *err);

/* Handles a nonzero result of flags_parse(): prints the error, or `usage` and the flags' help.
 * Returns the exit status. */
int command_explain(int parse_result, const char *usage, const struct flag *flags,
                    const struct error *err);
