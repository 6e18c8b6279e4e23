/* Reads JavaScript, C and C++ from their tokens, and also Python that could not be parsed. It
 * understands expressions and only a few statements, and accepts any text. */
#pragma once

#include "analysis/rules/scan.h"

void script_read(struct scan *scan, enum syntax syntax, const char *code);
size_t script_count_tokens(struct scan *scan, enum syntax syntax, const char *code);
