/* Compares a program's standard output with what is expected of it, piece by piece as it is read.
 * The memory is bounded and the time is linear, however the output is cut into pieces. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

enum compare_mode { COMPARE_LINES, COMPARE_TOKENS, COMPARE_EXACT, COMPARE_JUDGE0 };
extern const char *const compare_mode_names[]; /* The list ends with NULL. */

struct expectation {
    struct bytes output; /* Its `data` is NULL if the run is not graded. */
    enum compare_mode mode;
    double tolerance; /* It is negative if numbers are compared as text. */
};

/* The first line, or token, that differs. The texts are short excerpts, and need not be UTF-8. */
struct mismatch {
    int64_t line; /* It counts the output's lines from 1, and is 0 if there is no mismatch. */
    struct buffer expected, got;
};
void mismatch_free(struct mismatch *mismatch);

/* Output is compared one unit at a time: a token with COMPARE_TOKENS, and otherwise a line. */
struct comparison {
    struct expectation expectation;
    struct bytes unit, later_units; /* These are parts of the expected output. */
    size_t matched;                 /* The output's unit began with this much of `unit`. */
    struct buffer surplus;          /* This is the start of what followed that. */
    bool is_surplus_cut, has_surplus_text;
    int64_t line;
    size_t bom_size; /* The output's first bytes are held back while they could be a BOM. */
    bool is_past_bom;
    struct mismatch mismatch;
};

/* The expected output is borrowed until comparison_end(). */
struct comparison comparison_begin(const struct expectation *expectation);
void comparison_add(struct comparison *comparison, struct bytes output);
struct mismatch comparison_end(struct comparison *comparison);
