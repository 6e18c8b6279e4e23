#include "base/overhead.h"

#include <sys/param.h>

#include "base/budget.h"
#include "base/metrics.h"

static _Atomic int64_t total;

static int64_t read_total(__attribute__((unused)) int series)
{
    return total;
}

METRIC(gauge, .name = "cordon_memory_overhead_bytes",
       .help = "What templates, waiting sandboxes and parsers hold of the memory budget.",
       .type = METRIC_GAUGE, .read = read_total);

void overhead_set(int64_t *counted, int64_t bytes)
{
    int64_t change = bytes - *counted;
    *counted = bytes;
    total += change;
    budget_adjust(&memory_budget, change);
}

static int64_t left_by(int64_t overhead)
{
    return memory_budget.capacity - MIN(overhead, memory_budget.capacity / 2);
}

int64_t overhead_leaves(void)
{
    return left_by(total);
}

bool overhead_try_take_beside(int64_t bytes)
{
    int64_t overhead = total;
    return budget_try_take_within(&memory_budget, bytes, overhead + left_by(overhead));
}
