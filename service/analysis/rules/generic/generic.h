/* Reads a language that has no rules, for the commands that it starts. All that it knows of the
 * language is in the `syntax` and `commands` of the language's file. It follows literals, variables
 * and the usual ways to join them, in the order of the text, and knows nothing of control flow. */
#pragma once

#include "analysis/rules/scan.h"

void generic_read(struct scan *scan, const struct language *language, struct bytes source);
