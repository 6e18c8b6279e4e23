/* Judges code by static rules, which need no network and no model. */
#pragma once

#include "analysis/findings.h"
#include "base/error.h"
#include "languages/program.h"

/* Starts the Python parser. Call this after the runtimes have started. */
int rules_start(struct error *err);
void rules_stop(void);

/* Changes whenever a rule or the code behind one does, so that old verdicts are not reused. */
const char *rules_version(void);

/* For which other requests an opinion holds. */
enum validity {
    VALID_ONCE,        /* A transient cause, such as a lost parser, left the analysis incomplete. */
    VALID_FOR_INPUTS,  /* Other standard input, arguments or variables could change it. */
    VALID_FOR_PROGRAM, /* It holds whatever they are. */
};

/* Judges the code and the source files among the input files, on any thread. It always gives an
 * opinion. */
enum validity rules_judge(const struct program *program, struct opinion *ret);

struct scan;
/* Judges the acts that `read` gives to the scan. It may be called twice. */
enum validity rules_judge_acts(const struct program *program,
                               void (*read)(struct scan *scan, const void *context),
                               const void *context, struct opinion *ret);

/* Whether an input file is one that is judged as source, and in which language. */
bool rules_source_syntax(const struct input_file *file, enum syntax *ret);
