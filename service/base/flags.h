/* Parses command-line flags from a table. Each flag also has an environment variable, which the
 * flag overrides: --data-dir is CORDON_DATA_DIR. A repeatable flag's variable is
 * comma-separated. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "base/strings.h"

enum flag_type {
    FLAG_TEXT,    /* const char * */
    FLAG_INTEGER, /* int64_t, from `min` to `max` */
    FLAG_CHOICE,  /* an enum: the position in `choices` */
    FLAG_SWITCH,  /* bool; takes no value */
    FLAG_LIST,    /* struct strings; repeatable */
};

/* A table ends with a row that has no name. */
struct flag {
    const char *name; /* The name has no leading dashes. */
    enum flag_type type;
    void *target;
    const char *placeholder;   /* The help shows this for the value, as in "DIR". */
    const char *default_value; /* The default as it would be typed, or NULL. */
    const char *help;
    int64_t min, max;
    const char *const *choices; /* NULL-ended */
};

enum { FLAGS_WANT_HELP = 1 };

/* `argv` holds the words after the subcommand. Those that are not flags go to `operands`, or are an
 * error if that is NULL. Returns FLAGS_WANT_HELP after --help. */
int flags_parse(const struct flag *flags, int argc, char **argv, struct strings *operands,
                struct error *err);
void flags_print_help(const struct flag *flags, FILE *out);
