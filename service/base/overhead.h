/* The part of `memory_budget` that the service's own sandboxes hold: templates, waiting seats and
 * parsers. Nothing admits them, so they are counted even past the capacity. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* `counted` is one holder's share. It starts at 0, and must be set back to 0 in the end. */
void overhead_set(int64_t *counted, int64_t bytes);

/* What it leaves of the budget to sessions and builds: half at least. They cannot go past the
 * budget as a lone job can, so they would starve under a tiny one, or beside many templates. */
int64_t overhead_leaves(void);
/* budget_try_take() of `memory_budget`, by that measure. */
bool overhead_try_take_beside(int64_t bytes);
