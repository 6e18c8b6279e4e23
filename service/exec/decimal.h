/* Compares numbers as programs print them. */
#pragma once

#include "base/buffer.h"

enum { DECIMAL_MAX_BYTES = 4096 };

/* Tells whether both texts are decimal numbers, such as -12, .5 or 1.5E-9, of at most
 * DECIMAL_MAX_BYTES, and differ by at most `tolerance` or by that part of `expected`. */
bool decimals_are_close(struct bytes expected, struct bytes got, double tolerance);
