#include "sessions/warden.h"

#include <sys/param.h>

#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/overhead.h"
#include "base/periodic_task.h"
#include "runtimes/isolation.h"
#include "sessions/context.h"
#include "sessions/registry.h"

enum { SOONEST_ACCOUNT_MS = 100, SAMPLE_EVERY_MS = 1000 }; /* with a cgroup, and without */
enum { CORE_FILLS_PER_MS = 4 * MIB };
enum { MOST_LOOKS_PAST_LIMIT = 2 };

struct standing {
    int64_t idle_at, expires_at, budgeted;
    bool is_busy;
};

static struct standing standing_of(struct session *session)
{
    LOCK(&session->lock);
    /* A busy one cannot become idle sooner than a whole timeout from now. */
    int64_t since = session->activities ? now_us() : session->used_at;
    return (struct standing){since + session->idle_timeout_ms * 1000, session->expires_at,
                             session->budgeted, session->activities > 0};
}

/* Returns when it is next to be looked at. */
static int64_t check_time(struct session *session)
{
    struct standing standing = standing_of(session);
    if (standing.expires_at <= now_us())
        (void)session_end(session, "its lifetime ran out");
    else if (standing.idle_at <= now_us())
        (void)session_end(session, "it was idle for longer than its idle_timeout_ms");
    return MIN(standing.idle_at, standing.expires_at);
}

/* Without a cgroup, nothing else holds it to its limit between calls. Its variables go first, and
 * its files only if that was not enough. */
static void enforce_limit(struct session *session, bool is_past_limit)
{
    session->looks_past_limit = is_past_limit ? session->looks_past_limit + 1 : 0;
    if (session->looks_past_limit == 1)
        contexts_discard_idle(session);
    else if (session->looks_past_limit > MOST_LOOKS_PAST_LIMIT)
        (void)session_end(session, "between calls, it used more than its limits.memory_mb");
}

/* What grows between calls was admitted by nobody. False once all fits. */
static bool end_largest_if_over_budget(const struct session_list *live)
{
    struct session *largest = NULL;
    int64_t largest_bytes = 0, all_bytes = jobs_memory_but_for_largest();
    for (size_t i = 0; i < live->count; i++) {
        struct session *session = live->items[i];
        int64_t bytes = session_has_ended(session) ? 0 : standing_of(session).budgeted;
        all_bytes += bytes;
        if (bytes > largest_bytes) {
            largest = session;
            largest_bytes = bytes;
        }
    }
    if (!largest || all_bytes <= overhead_leaves())
        return false;
    (void)session_end(largest, "sessions together outgrew the service's memory budget, and "
                               "this one was the largest");
    return true;
}

static void check_memory(const struct session_list *live)
{
    for (size_t i = 0; i < live->count; i++) {
        struct session *session = live->items[i];
        bool is_past_limit = session_account(session).past_memory_limit;
        if (!sandbox_is_alive(session->seat.sandbox))
            (void)session_end(session, "its sandbox was lost");
        else
            enforce_limit(session, is_past_limit && !standing_of(session).is_busy);
    }
    while (live->count && end_largest_if_over_budget(live)) {
    }
}

/* Before sessions could have filled what is left of the budget. */
static int64_t ms_until_next_account(void)
{
    if (isolation.cgroup == CGROUP_NONE)
        return SAMPLE_EVERY_MS;
    int64_t room = memory_budget.capacity - memory_budget.used;
    return MAX(room / CORE_FILLS_PER_MS / core_count(), SOONEST_ACCOUNT_MS);
}

static int64_t patrol(__attribute__((unused)) bool was_woken)
{
    static int64_t account_at;
    auto_sessions struct session_list live = registry_list_sessions();
    if (now_us() >= account_at) {
        check_memory(&live);
        account_at = deadline_in_ms(ms_until_next_account());
    }
    int64_t next = live.count ? account_at : NEVER;
    for (size_t i = 0; i < live.count; i++) {
        int64_t due = check_time(live.items[i]);
        next = MIN(next, due);
    }
    return next;
}

static struct periodic_task warden = PERIODIC_TASK("sessions", patrol, 0);

int warden_start(struct error *err)
{
    return periodic_task_start(&warden, err);
}

void warden_wake(void)
{
    periodic_task_wake(&warden);
}

void warden_stop(void)
{
    periodic_task_stop(&warden);
}
