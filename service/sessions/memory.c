/* An idle session counts at what it uses, not at its limit, so that hundreds fit. But its threads
 * and child processes go on between calls, and nothing admitted what they allocate. So the real use
 * is watched, more often as it nears the budget, and a session is paused or ended before it passes.
 */
#include "sessions/memory.h"

#include <sys/param.h>
#include <time.h>

#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/host.h"
#include "keys/keys.h"
#include "sandbox/sampling.h"

/* One core faults in pages at about half this rate. */
enum { MAX_BYTES_PER_CORE_PER_MS = 4 * MIB };
/* On a busy host, an ended session's memory can take this long to return. */
enum { DYING_US = 80000 };
/* A session that would gain less than this in that time counts as being at rest. */
enum { MIN_GROWTH_BYTES = 4 * MIB, GROWTH_MEMORY_US = 500000 };
enum { MIN_CHECK_INTERVAL_US = 2000, CHECK_INTERVAL_PER_CPU_TIME = 10 };

/* A key whose sessions hold no more than this is not refused, nor ended for another key's sake. It
 * is the headroom that jobs leave when there are several keys (jobs/queue/reservations.c). */
static int64_t allowance(void)
{
    return MIN(INT64_C(1024) * MIB, memory_budget.capacity / 4);
}

static int64_t small_part(void)
{
    return memory_budget.capacity / 16;
}

/* The live sessions of one key. */
struct holding {
    int64_t bytes, largest_bytes;
    struct victim first_to_go;
    int64_t first_bytes;
};

/* Idle sessions go before busy ones, since they can be paused. Among them, those that grow go
 * first, and then the largest. */
static bool goes_before(struct victim victim, int64_t bytes, const struct holding *holding)
{
    const struct victim *other = &holding->first_to_go;
    if (victim.is_idle != other->is_idle)
        return victim.is_idle;
    return victim.is_growing != other->is_growing ? victim.is_growing
                                                  : bytes > holding->first_bytes;
}

static struct holding holding_of(const char *owner, const struct session_list *live)
{
    struct holding holding = {0};
    for (size_t i = 0; i < live->count; i++) {
        struct session *session = live->items[i];
        if (owner && strcmp(session->caller.owner, owner) != 0)
            continue;
        LOCK(&session->lock);
        if (session->end_reason || session->must_pause)
            continue;
        int64_t bytes = session->counted_bytes;
        holding.bytes += bytes;
        holding.largest_bytes = MAX(holding.largest_bytes, bytes);
        bool is_idle = !session_is_busy_locked(session);
        struct victim victim = {session, is_idle,
                                is_idle && session->growth_bytes > MIN_GROWTH_BYTES};
        if (goes_before(victim, bytes, &holding)) {
            holding.first_to_go = victim;
            holding.first_bytes = bytes;
        }
    }
    return holding;
}

struct measurement session_account(struct session *session)
{
    const struct sandbox *sandbox = session->ready.sandbox;
    struct measurement now = sandbox_measure(sandbox);
    /* Without a cgroup, the measurement includes every file already. */
    int64_t on_disk = sandbox_has_cgroup(sandbox) ? disk_used_bytes(sandbox_root_fd(sandbox)) : 0;
    LOCK(&session->lock);
    session->uploaded_bytes = MIN(session->uploaded_bytes, on_disk);
    int64_t bytes = READY_SANDBOX_UNMEASURED_BYTES + now.memory_bytes + session->uploaded_bytes;
    budget_take(&memory_budget, bytes - session->counted_bytes);
    session->counted_bytes = bytes;
    return now;
}

int session_account_upload(struct session *session, int64_t bytes, struct error *err)
{
    if (!overhead_try_take_beside(bytes)) {
        auto_sessions struct session_list live = registry_list_sessions();
        if (holding_of(session->caller.owner, &live).bytes + bytes > allowance())
            return error_set(
                err, ERROR_BUSY, ENOMEM, NULL,
                "A session and its files are kept in memory, and the service has none to "
                "spare now (--memory-budget-mb). End a session, or try again shortly.");
        budget_take(&memory_budget, bytes);
    }
    LOCK(&session->lock);
    session->counted_bytes += bytes;
    session->uploaded_bytes += bytes;
    return 0;
}

static pthread_mutex_t copies_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t copy_ended = PTHREAD_COND_INITIALIZER;
static int64_t copied_bytes;

static int64_t bytes_of_processes(struct session *session)
{
    LOCK(&session->lock);
    return MAX(session->counted_bytes - session->uploaded_bytes, 0);
}

int64_t memory_begin_copy(struct session *session, int64_t deadline)
{
    int64_t bytes = bytes_of_processes(session);
    LOCK(&copies_lock);
    while (copied_bytes && copied_bytes + bytes > memory_budget.capacity / 4 &&
           wait_until(&copy_ended, &copies_lock, deadline)) {
    }
    copied_bytes += bytes;
    return bytes;
}

void memory_end_copy(int64_t bytes)
{
    LOCK(&copies_lock);
    copied_bytes -= bytes;
    (void)pthread_cond_broadcast(&copy_ended);
}

/* Returns how much an idle session will gain while another dies, if it goes on as it has since the
 * last check. What a call allocates was admitted, and needs no such margin. Needs its lock. */
static int64_t expected_growth(struct session *session, int64_t interval_us)
{
    const struct sandbox *sandbox = session->ready.sandbox;
    int64_t before = session->idle_bytes;
    session->idle_bytes =
        session_is_busy_locked(session) ? 0 : sandbox_recent_memory_bytes(sandbox);
    if (!before || session->idle_bytes <= before)
        return 0;
    int64_t room = sandbox_limits(sandbox)->of[LIMIT_MEMORY_MB] * MIB - session->idle_bytes;
    return MIN((session->idle_bytes - before) * DYING_US / MAX(interval_us, 1), MAX(room, 0));
}

/* Returns what will come back by itself: all of a session that is being paused, and the copy that
 * another has made for a snapshot. A killed sandbox's memory is not counted in the first place. */
static int64_t bytes_being_saved(const struct session_list *live)
{
    int64_t bytes = 0;
    for (size_t i = 0; i < live->count; i++) {
        struct session *session = live->items[i];
        LOCK(&session->lock);
        if (session->end_reason || !session->is_held)
            continue;
        if (session->is_losing_sandbox)
            bytes += session->uploaded_bytes;
        else
            bytes += MAX(
                session->counted_bytes - (session->must_pause ? 0 : session->bytes_before_hold), 0);
    }
    return bytes;
}

bool memory_check_is_near_budget(struct memory_check *check, const struct session_list *live)
{
    int64_t cpu_before = clock_us(CLOCK_THREAD_CPUTIME_ID), now = now_us(), used = 0, growth = 0;
    for (size_t i = 0; i < live->count; i++) {
        struct session *session = live->items[i];
        if (!sandbox_has_cgroup(session->ready.sandbox))
            (void)session_account(session); /* The sum below would have an old sample of it. */
        LOCK(&session->lock);
        used += READY_SANDBOX_UNMEASURED_BYTES + session->uploaded_bytes;
        int64_t own_growth = expected_growth(session, now - check->checked_at);
        growth += own_growth;
        session->growth_bytes =
            session->idle_bytes ? MAX(own_growth, session->growth_bytes / 2) : 0;
    }
    /* This is read first, or a session that died in between would count as staying. */
    check->leaving = bytes_being_saved(live);
    used += sandboxes_memory_bytes();
    if (growth > MIN_GROWTH_BYTES)
        check->idle_grew_at = now;
    /* The margin follows the growth, so sessions that are at rest may use the whole budget. It
     * shrinks slowly, because a program that was kept off its core shows no growth for a moment. */
    int64_t of_all = MIN(4 * (used - check->used_bytes), small_part());
    int64_t of_idle = MIN(growth, memory_budget.capacity / 3);
    check->margin = MAX(MAX(of_all, of_idle), check->margin * 7 / 8);
    check->checked_at = now;
    check->used_bytes = used;

    int64_t room = overhead_leaves() - used;
    int64_t until_full = (room - check->margin) * 1000 / MAX_BYTES_PER_CORE_PER_MS / core_count();
    int64_t affordable =
        CHECK_INTERVAL_PER_CPU_TIME * (clock_us(CLOCK_THREAD_CPUTIME_ID) - cpu_before);
    check->next_at = now_us() + MAX(until_full, MAX(affordable, MIN_CHECK_INTERVAL_US));
    return room < check->margin;
}

/* The key with the highest rank gives up a session. Keys with several sessions come first, so that
 * many small ones cannot push out another key's only one. */
static int64_t rank_of(const struct holding *holding)
{
    bool has_several =
        holding->bytes - holding->largest_bytes > small_part() / 4 && holding->bytes > small_part();
    return holding->bytes + (has_several ? memory_budget.capacity : 0);
}

struct session *memory_choose_idle(const char *owner, const struct session_list *live)
{
    struct victim victim = holding_of(owner, live).first_to_go;
    return victim.is_idle ? victim.session : NULL;
}

/* A quarter of a small budget is gone before any pause could end, so there the host's spare memory
 * counts too. */
static int64_t passing_excess(void)
{
    static int64_t host_bytes;
    host_bytes = host_bytes ? host_bytes : host_memory_bytes();
    int64_t spare = MIN((host_bytes - memory_budget.capacity) / 2, INT64_C(512) * MIB);
    return MAX(memory_budget.capacity / 4, spare);
}

bool memory_cannot_wait_for_pauses(const struct memory_check *check)
{
    /* What a job allocates was admitted, and has a bound. Idle sessions' growth has neither. */
    bool is_admitted = now_us() - check->idle_grew_at > GROWTH_MEMORY_US;
    int64_t excess = is_admitted ? passing_excess() : -check->margin / 2;
    return check->used_bytes > overhead_leaves() + excess;
}

static struct holding choose_key(const struct session_list *live, bool spares_small_keys,
                                 bool needs_idle)
{
    struct holding chosen = {0};
    for (size_t i = 0; i < live->count; i++) {
        struct holding holding = holding_of(live->items[i]->caller.owner, live);
        bool is_spared =
            spares_small_keys && keys_have_several_owners() && holding.bytes <= allowance();
        if (!is_spared && (holding.first_to_go.is_idle || !needs_idle) &&
            rank_of(&holding) > rank_of(&chosen))
            chosen = holding;
    }
    return chosen;
}

struct victim memory_choose_victim(struct memory_check *check, const struct session_list *live)
{
    int64_t ceiling = overhead_leaves() - check->margin;
    int64_t staying = check->used_bytes - check->leaving;
    /* Running jobs count at their limits here. If even that fits, they cannot pass the budget. */
    if (staying <= ceiling || memory_budget.used - overhead_bytes() <= ceiling)
        return (struct victim){0};

    bool is_due_to_jobs = holding_of(NULL, live).bytes <= ceiling;
    struct holding chosen = choose_key(live, is_due_to_jobs, false);
    if (chosen.first_to_go.session && !chosen.first_to_go.is_idle) {
        struct holding other = choose_key(live, false, true);
        chosen = other.first_to_go.session ? other : chosen;
    }
    /* Saving looks like growth and so widens the margin, which is no reason to end a session. */
    if (!chosen.first_to_go.is_idle && bytes_being_saved(live) && staying <= overhead_leaves())
        return (struct victim){0};
    check->leaving += chosen.first_bytes;
    return chosen.first_to_go;
}
