#include "base/budget.h"

#include "base/metrics.h"

struct budget body_budget, memory_budget;

static const char *const budget_names[] = {"bodies", "memory", NULL};
static struct budget *const budgets[] = {&body_budget, &memory_budget};

static int64_t read_used(int series)
{
    return budgets[series]->used;
}

static int64_t read_capacity(int series)
{
    return budgets[series]->capacity;
}

METRIC(used, .name = "cordon_budget_used_bytes", .help = "What each budget has given out.",
       .type = METRIC_GAUGE, .label = "budget", .values = budget_names, .read = read_used);
METRIC(capacity, .name = "cordon_budget_capacity_bytes", .help = "The size of each budget.",
       .type = METRIC_GAUGE, .label = "budget", .values = budget_names, .read = read_capacity);

bool budget_try_take_within(struct budget *budget, int64_t bytes, int64_t ceiling)
{
    int64_t seen = budget->used;
    while (seen + bytes <= ceiling)
        if (atomic_compare_exchange_weak(&budget->used, &seen, seen + bytes))
            return true;
    return false;
}

bool budget_try_take(struct budget *budget, int64_t bytes)
{
    return budget_try_take_within(budget, bytes, budget->capacity);
}

bool budget_take_unless_spent(struct budget *budget, int64_t bytes)
{
    int64_t seen = budget->used;
    while (seen < budget->capacity)
        if (atomic_compare_exchange_weak(&budget->used, &seen, seen + bytes))
            return true;
    return false;
}

void budget_take(struct budget *budget, int64_t bytes)
{
    budget->used += bytes;
}

void budget_give(struct budget *budget, int64_t bytes)
{
    budget->used -= bytes;
    if (budget->on_room)
        budget->on_room();
}

void budget_adjust(struct budget *budget, int64_t change)
{
    if (change > 0)
        budget_take(budget, change);
    else if (change < 0)
        budget_give(budget, -change);
}
