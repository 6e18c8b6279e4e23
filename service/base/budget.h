/* The two service-wide budgets, in bytes. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct budget {
    int64_t capacity;
    _Atomic int64_t used;
    /* Called after bytes come back, on the giver's thread. It is set once, at start. */
    void (*on_room)(void);
};

/* Request bodies that are being read, parsed or queued, and answers being built or sent. */
extern struct budget body_budget;
/* Runs at their limit, and sessions and the overhead (base/overhead.h) at what they use. */
extern struct budget memory_budget;

/* False, taking nothing, if it does not fit. */
bool budget_try_take(struct budget *budget, int64_t bytes);
/* The same, with `ceiling` in place of the capacity. */
bool budget_try_take_within(struct budget *budget, int64_t bytes, int64_t ceiling);
/* Takes any amount, unless nothing is left. */
bool budget_take_unless_spent(struct budget *budget, int64_t bytes);
/* Counts what is already in use, even past the capacity. */
void budget_take(struct budget *budget, int64_t bytes);
void budget_give(struct budget *budget, int64_t bytes);
/* budget_take() or budget_give(), by its sign. */
void budget_adjust(struct budget *budget, int64_t change);
