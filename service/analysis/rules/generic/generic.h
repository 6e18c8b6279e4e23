/* Reads a language that has no rules, for the commands that it starts and the calls in
 * library.c. Its grammar comes from the `syntax` and `commands` of the language's file. It follows
 * literals, variables and the usual ways to join them, in the order of the text. Of control flow it
 * knows only the loop that never ends, and the conditions in guards.c. */
#pragma once

#include "analysis/rules/scan.h"

void generic_read(struct scan *scan, const struct language *language, struct bytes source);
