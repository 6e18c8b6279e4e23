/* Finds Python's tracebacks in standard error: E2B reports an exception's apart from the output.
 * These are pure functions of untrusted text. Each gives an offset, which is the text's size if
 * there is none. */
#pragma once

#include "base/buffer.h"

/* Finds the first place where one may start. */
size_t traceback_first(struct bytes text);
/* Finds the start of the last, with those of the exceptions that led to it. */
size_t traceback_last(struct bytes text);
