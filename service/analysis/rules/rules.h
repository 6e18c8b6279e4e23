/* The judge that needs no network and no key. */
#pragma once

#include "analysis/findings.h"
#include "base/error.h"
#include "runtimes/program.h"

/* After runtimes_start(). Starts the Python parser. */
int rules_start(struct error *err);
void rules_stop(void);

/* Changes whenever a rule or the code behind one does, so that old verdicts are not reused. */
const char *rules_version(void);

/* Judges the code and the source files among the input files, on any thread. There is always an
 * opinion. False if it is a lesser one for a passing reason, such as a parser that was lost, and
 * must not be reused. */
bool rules_judge(const struct program *program, struct opinion *ret);

/* Whether an input file is one that is judged as source, and in which language. */
bool rules_source_language(const struct input_file *file, enum syntax *ret);
