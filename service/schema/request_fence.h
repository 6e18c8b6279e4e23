#pragma once

#include "base/buffer.h"

/* If `text` is one Markdown fence with only white space around it, appends what is inside to `out`
 * and returns true. */
bool unfence(struct bytes text, struct buffer *out);
