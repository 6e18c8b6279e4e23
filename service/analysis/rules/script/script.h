/* Reads JavaScript, C and C++, and Python that the parser cannot, from their tokens. It knows
 * their expressions and little of their statements, and accepts any text. */
#pragma once

#include "analysis/rules/scan.h"

void script_read(struct scan *scan, enum syntax language, const char *code);
size_t script_count_tokens(struct scan *scan, enum syntax language, const char *code);
