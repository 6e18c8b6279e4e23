/* Reads Python through the facts that the parser extracts. */
#pragma once

#include "analysis/rules/scan.h"

void python_read(struct scan *scan, struct bytes source);

enum python_reading {
    PYTHON_WHOLE,
    PYTHON_PARTIAL, /* The code is too deep or too complex to follow to its end. */
    PYTHON_SYNTAX_ERROR,
    PYTHON_UNKNOWN_SYNTAX,
    PYTHON_TOO_LARGE,
    PYTHON_BAD_REPLY,
};

/* Judges the facts in a parser's reply, which may be any bytes. */
enum python_reading python_read_reply(struct scan *scan, struct bytes reply);
