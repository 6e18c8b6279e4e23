#include "jobs/reservations.h"

#include "base/budget.h"

static int64_t reserved;
static uint64_t starts;

static struct {
    struct job *job;
    uint64_t since; /* jobs up to this `start_order` owe it their memory */
    int64_t owed;
} creditor;

static bool fits(int64_t bytes)
{
    return memory_budget.used + bytes <= memory_budget.capacity;
}

bool reservation_is_possible(const struct job *job)
{
    /* With no job running, no memory is coming back: sessions and templates hold the rest. One job
     * then runs past the budget, or none ever would. */
    if (!job->memory_need || (!reserved && (!creditor.job || creditor.job == job)))
        return true;
    if (!fits(job->memory_need))
        return false;
    return !creditor.job || creditor.job == job ||
           fits(job->memory_need + creditor.job->memory_need - creditor.owed);
}

bool reservation_take(struct job *job)
{
    if (!reservation_is_possible(job)) {
        if (!creditor.job) {
            creditor.job = job;
            creditor.since = starts;
            creditor.owed = reserved;
        }
        return false;
    }
    reservation_forget(job);
    budget_take(&memory_budget, job->memory_need);
    reserved += job->memory_need;
    job->start_order = ++starts;
    return true;
}

void reservation_give_back(const struct job *job)
{
    /* Not budget_give(), which would call the scheduler back under its own lock. */
    budget_take(&memory_budget, -job->memory_need);
    reserved -= job->memory_need;
    if (creditor.job && job->start_order <= creditor.since)
        creditor.owed -= job->memory_need;
}

struct job *reservation_creditor(void)
{
    return creditor.job;
}

void reservation_forget(const struct job *job)
{
    if (creditor.job == job)
        creditor.job = NULL;
}
