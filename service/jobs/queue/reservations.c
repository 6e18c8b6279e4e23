/* A job starts when its needs fit in the budgets. Three rules refine that.
 *
 * Large jobs do not starve. The first job that does not fit becomes the starved job. Others may
 * still start before it, but only if it will fit beside them once the jobs that were running at
 * that moment have ended.
 *
 * Tenants do not starve. A running job cannot be asked for its memory back, so when several keys
 * exist, a part of each budget is headroom: only a tenant that holds little may use it.
 *
 * Something always runs. When no job is running, nothing will be given back, so one job starts
 * whether it fits or not. If it really uses the memory, the session reaper makes room. */
#include "jobs/queue/reservations.h"

#include <sys/param.h>

#include "base/budget.h"
#include "jobs/queue/scheduler.h"
#include "keys/keys.h"
#include "sandbox/sandbox.h"

/* Long enough for short jobs to have ended, and for the others to show what they really use. */
enum { WAIT_BEFORE_OVERCOMMIT_US = 300000 };

static struct budget *const budgets[] = {
    [RESOURCE_MEMORY] = &memory_budget, [RESOURCE_DESCRIPTORS] = &descriptor_budget};
/* The most that a small job needs: that of a compiler, or of a session with the default limits. */
static const int64_t small_need[] = {
    [RESOURCE_MEMORY] = 1024 * MIB, [RESOURCE_DESCRIPTORS] = DESCRIPTORS_OF_RUN};

static int64_t reserved[RESOURCE_COUNT];
static uint64_t start_count;

static struct {
    struct job *job;
    uint64_t since;                  /* `start_count` when it began to wait */
    int64_t awaited[RESOURCE_COUNT]; /* what the jobs that were running then still hold */
} starved;

static int64_t headroom(enum resource resource)
{
    return keys_have_several_owners() ? MIN(small_need[resource], budgets[resource]->capacity / 4)
                                      : 0;
}

/* Whether the job's tenant, with this job, holds so little that it may use the headroom. */
static bool is_light(const struct job *job, enum resource resource)
{
    int64_t held = job->tenant->reserved[resource], need = job->needs[resource];
    return headroom(resource) && held + need <= (held ? headroom(resource) : small_need[resource]);
}

/* The headroom can be gone: one job may reserve a whole budget, and a key may be new. Limits are
 * seldom reached, so a tenant's first job may then use memory that is reserved but lies idle. */
static bool may_overcommit(const struct job *job)
{
    int64_t of_jobs = reserved[RESOURCE_MEMORY];
    if (job->tenant->reserved[RESOURCE_MEMORY] || of_jobs > memory_budget.capacity ||
        job_clock() - job->created_at < WAIT_BEFORE_OVERCOMMIT_US)
        return false;
    int64_t of_sessions = memory_budget.used - overhead_bytes() - of_jobs;
    int64_t used_by_jobs = MAX(sandboxes_memory_bytes() - of_sessions, 0);
    return used_by_jobs + MIN(job->needs[RESOURCE_MEMORY], headroom(RESOURCE_MEMORY)) <=
           overhead_leaves();
}

static bool light_job_fits(const struct job *job, enum resource resource)
{
    int64_t need = job->needs[resource];
    if (resource == RESOURCE_DESCRIPTORS)
        return descriptor_budget.used + need <= descriptor_budget.capacity;
    /* Sessions do not count, or one tenant's idle sessions could keep all other tenants out. */
    return reserved[resource] + need <= overhead_leaves() || may_overcommit(job);
}

static bool has_room(const struct job *job, enum resource resource)
{
    int64_t need = job->needs[resource];
    bool passes_starved_job = starved.job && starved.job != job;
    if (!need || (!reserved[resource] && !passes_starved_job))
        return true;

    bool may_use_headroom = is_light(job, resource);
    /* Once the starved job waits only for jobs that passed it, no more of them may. */
    bool passes_freely =
        passes_starved_job && may_use_headroom && starved.job->tenant != job->tenant &&
        (starved.awaited[RESOURCE_MEMORY] || starved.awaited[RESOURCE_DESCRIPTORS]);
    if (may_use_headroom && (!passes_starved_job || passes_freely))
        return light_job_fits(job, resource);

    const struct budget *budget = budgets[resource];
    if (passes_starved_job)
        need += MAX(starved.job->needs[resource] - starved.awaited[resource], 0);
    return budget->used + need <= budget->capacity - headroom(resource);
}

bool reservation_is_possible(const struct job *job)
{
    return has_room(job, RESOURCE_DESCRIPTORS) && has_room(job, RESOURCE_MEMORY);
}

static void change(const struct job *job, enum resource resource, int64_t amount)
{
    budget_take(budgets[resource], amount);
    reserved[resource] += amount;
    job->tenant->reserved[resource] += amount;
    if (starved.job && job->start_number <= starved.since)
        starved.awaited[resource] += amount;
}

bool reservation_take(struct job *job)
{
    if (!reservation_is_possible(job)) {
        if (!starved.job) {
            starved.job = job;
            starved.since = start_count;
            memcpy(starved.awaited, reserved, sizeof reserved);
        }
        return false;
    }
    job->start_number = ++start_count;
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        change(job, resource, job->needs[resource]);
    return true;
}

void reservation_shrink(struct job *job, int64_t bytes)
{
    int64_t excess = MAX(job->needs[RESOURCE_MEMORY] - bytes, 0);
    change(job, RESOURCE_MEMORY, -excess);
    job->needs[RESOURCE_MEMORY] -= excess;
}

void reservation_give_back(struct job *job)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        change(job, resource, -job->needs[resource]);
}

struct job *reservation_starved_job(void)
{
    return starved.job;
}

void reservation_stop_waiting(const struct job *job)
{
    if (starved.job == job)
        starved.job = NULL;
}
