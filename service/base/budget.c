#include "base/budget.h"

#include <sys/param.h>

#include "base/metrics.h"

enum { DESCRIPTORS_KEPT_FREE = 3 * DESCRIPTORS_OF_RUN + 24 * DESCRIPTORS_OF_CONNECTION };
enum { MIN_DESCRIPTORS_TO_SPARE = 2048 };

struct budget body_budget, memory_budget;
struct budget descriptor_budget = {INT32_MAX, DESCRIPTORS_OF_SERVICE};
static _Atomic int64_t overhead;

static bool try_take_within(struct budget *budget, int64_t amount, int64_t ceiling)
{
    int64_t seen = budget->used;
    while (seen + amount <= ceiling)
        if (atomic_compare_exchange_weak(&budget->used, &seen, seen + amount))
            return true;
    return false;
}

bool budget_try_take(struct budget *budget, int64_t amount)
{
    return try_take_within(budget, amount, budget->capacity);
}

bool budget_take_unless_spent(struct budget *budget, int64_t amount)
{
    return try_take_within(budget, amount, budget->capacity + amount - 1);
}

void budget_take(struct budget *budget, int64_t amount)
{
    budget->used += amount;
}

void budget_give(struct budget *budget, int64_t amount)
{
    budget->used -= amount;
}

void overhead_set(int64_t *counted, int64_t bytes)
{
    int sandboxes = (bytes != 0) - (*counted != 0);
    budget_take(&descriptor_budget, (int64_t)sandboxes * DESCRIPTORS_OF_SANDBOX);
    budget_take(&memory_budget, bytes - *counted);
    overhead += bytes - *counted;
    *counted = bytes;
}

int64_t overhead_bytes(void)
{
    return overhead;
}

static int64_t left_by(int64_t bytes)
{
    return memory_budget.capacity - MIN(bytes, memory_budget.capacity / 2);
}

int64_t overhead_leaves(void)
{
    return left_by(overhead);
}

bool overhead_try_take_beside(int64_t bytes)
{
    int64_t seen = overhead;
    return try_take_within(&memory_budget, bytes, seen + left_by(seen));
}

bool descriptors_try_take(int64_t count)
{
    return try_take_within(&descriptor_budget, count,
                           descriptor_budget.capacity - DESCRIPTORS_KEPT_FREE);
}

bool descriptors_try_take_spare(int64_t count)
{
    /* Under a low limit most are free only at the start, and sessions would miss these later. */
    return descriptor_budget.capacity >= MIN_DESCRIPTORS_TO_SPARE &&
           try_take_within(&descriptor_budget, count, descriptor_budget.capacity / 4);
}

/* Metrics */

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

static int64_t read_overhead(__attribute__((unused)) int series)
{
    return overhead;
}

static int64_t read_descriptors(__attribute__((unused)) int series)
{
    return descriptor_budget.used;
}

static int64_t read_descriptor_limit(__attribute__((unused)) int series)
{
    return descriptor_budget.capacity;
}

METRIC(used, .name = "cordon_budget_used_bytes", .help = "What each budget has given out.",
       .type = METRIC_GAUGE, .label = "budget", .values = budget_names, .read = read_used);
METRIC(capacity, .name = "cordon_budget_capacity_bytes", .help = "The size of each budget.",
       .type = METRIC_GAUGE, .label = "budget", .values = budget_names, .read = read_capacity);
METRIC(own_sandboxes, .name = "cordon_memory_overhead_bytes",
       .help = "What templates, waiting sandboxes and parsers hold of the memory budget.",
       .type = METRIC_GAUGE, .read = read_overhead);
METRIC(descriptors, .name = "cordon_descriptors_reserved",
       .help = "File descriptors set aside for sandboxes, sessions and connections.",
       .type = METRIC_GAUGE, .read = read_descriptors);
METRIC(descriptor_limit, .name = "cordon_descriptors_limit",
       .help = "File descriptors that the service may open.", .type = METRIC_GAUGE,
       .read = read_descriptor_limit);
