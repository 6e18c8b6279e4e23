/* The background threads that pause and end sessions, and the service's own start and stop. The
 * reaper watches the sessions that run, and sleeps while there is none. The cleaner does what waits
 * for the disk. */
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/periodic_task.h"
#include "host/isolation.h"
#include "nodes/nodes.h"
#include "sessions/claims.h"
#include "sessions/context.h"
#include "sessions/memory.h"
#include "sessions/pausing.h"
#include "store/session_claims.h"
#include "store/store.h"

/* Without a cgroup, measuring a session means reading /proc for each of its processes. */
enum { ACCOUNT_WITH_CGROUP_MS = 100, ACCOUNT_WITHOUT_CGROUP_MS = 1000 };
enum { MAX_CHECKS_PAST_LIMIT = 2 };
enum { FORGET_PAUSED_MS = 100, EXPIRE_PAUSED_MS = 10 * 60 * 1000 };

#define IDLE_REASON "it was idle for longer than its idle_timeout_ms"

static int64_t count_paused(__attribute__((unused)) int series)
{
    return store_sessions_count_paused();
}

METRIC(paused_sessions, .name = "cordon_sessions_paused", .type = METRIC_GAUGE,
       .read = count_paused, .help = "Sessions that are paused.");

/* The cleaner */

static pthread_mutex_t ending_lock = PTHREAD_MUTEX_INITIALIZER;
static struct session_list ending;

static struct session_list take_ending(void)
{
    LOCK(&ending_lock);
    struct session_list taken = ending;
    ending = (struct session_list){0};
    return taken;
}

static int64_t clean_up(__attribute__((unused)) bool was_woken)
{
    static int64_t expire_at;
    auto_sessions struct session_list taken = take_ending();
    for (size_t i = 0; i < taken.count; i++)
        session_finish_ending(taken.items[i]);
    struct error err;
    if (nodes_lease_state() == LEASE_HELD)
        (void)sessions_settle(&err);
    if (now_us() >= expire_at) {
        if (store_sessions_expire(store_cutoff(config.retain_days), &err) < 0)
            log_warning("cannot end old paused sessions: %s", err.message);
        expire_at = deadline_in_ms(EXPIRE_PAUSED_MS);
    }
    return expire_at;
}

static struct periodic_task cleaner = PERIODIC_TASK("session-cleaner", clean_up, 0);

/* Storing an end waits for the disk, and freeing a session waits until its processes have died.
 * Other sessions go on growing meanwhile, so the reaper only kills, and leaves the rest to the
 * cleaner. */
static void end_without_waiting(struct session *session, const char *reason)
{
    if (!session_begin_ending(session, reason))
        return;
    LOCK(&ending_lock);
    session_list_add(&ending, session_retain(session));
    periodic_task_wake(&cleaner);
}

/* The reaper */

/* Pauses or ends the session if its time is up. Returns when it may next be. */
static int64_t check_time(struct session *session)
{
    int64_t now = now_us(), idle_at = 0, expires_at = 0;
    bool is_kept = false;
    {
        LOCK(&session->lock);
        /* It cannot be used while the database is away, so that time does not count as idle. */
        if (store_is_shared() && (nodes_lease_state() != LEASE_HELD || !store_is_writable()))
            session->used_at = now;
        /* A busy session cannot have been idle for its timeout sooner than that long from now. */
        int64_t idle_since = session_is_busy_locked(session) ? now : session->used_at;
        idle_at = idle_since + session->idle_timeout_ms * 1000;
        expires_at = session->expiry.at;
        is_kept = session->expiry.then != ON_EXPIRY_END;
    }
    if (expires_at <= now && is_kept)
        session_suspend_expired(session);
    else if (expires_at <= now)
        end_without_waiting(session, "its lifetime ran out");
    else if (idle_at > now)
        return MIN(idle_at, expires_at);
    else if (session->on_idle == ON_IDLE_PAUSE)
        (void)session_pause_if_idle(session, IDLE_REASON);
    else
        end_without_waiting(session, IDLE_REASON);
    return NEVER;
}

/* Without a cgroup, nothing else holds a session to its limit between calls. Its variables go
 * first, and its files only if that was not enough. */
static void check_sandbox(struct session *session)
{
    struct measurement measurement = session_account(session);
    session_note_usage(session, &measurement);
    session_share_last_use(session);
    bool is_past_limit = measurement.past_memory_limit, is_lost = false;
    {
        LOCK(&session->lock);
        is_past_limit = is_past_limit && !session_is_busy_locked(session);
        is_lost = !session->is_losing_sandbox && !sandbox_is_alive(session->ready.sandbox);
    }
    session->checks_past_limit = is_past_limit ? session->checks_past_limit + 1 : 0;
    if (is_lost && !session_survive_lost_sandbox(session))
        end_without_waiting(session, LOST_SANDBOX_REASON);
    else if (session->checks_past_limit == 1)
        contexts_discard_idle(session);
    else if (session->checks_past_limit > MAX_CHECKS_PAST_LIMIT)
        end_without_waiting(session, "between calls, it used more than its limits.memory_mb");
}

/* Returns false if the victim has become busy since it was chosen. */
static bool take_memory_from(struct victim victim)
{
    if (!victim.is_idle) {
        end_without_waiting(victim.session,
                            MEMORY_REASON ", and this one was the largest of its key");
        return true;
    }
    if (!session_pause_if_idle(victim.session, MEMORY_REASON))
        return false;
    /* It would go on growing for as long as its variables took to save. */
    if (victim.is_growing)
        session_kill_processes(victim.session);
    return true;
}

static void hold_memory_budget(struct memory_check *check, const struct session_list *live)
{
    if (!memory_check_is_near_budget(check, live))
        return;
    for (size_t i = 0; i < live->count; i++) {
        (void)session_account(live->items[i]);
        if (memory_cannot_wait_for_pauses(check))
            session_kill_processes(live->items[i]);
    }
    for (struct victim victim;
         (victim = memory_choose_victim(check, live)).session && take_memory_from(victim);) {
    }
}

/* A session that is resuming has a place already, but no sandbox yet. */
static struct session_list those_with_sandboxes(const struct session_list *all)
{
    struct session_list some = {xcalloc(all->count, sizeof(struct session *))};
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i]->ready.sandbox)
            some.items[some.count++] = session_retain(all->items[i]);
    return some;
}

static int64_t reap(__attribute__((unused)) bool was_woken)
{
    static struct memory_check memory;
    static int64_t account_at;
    if (!registry_forget_unused())
        return NEVER;
    auto_sessions struct session_list all = registry_list_sessions();
    LOCK(&sandboxes_lock);
    auto_sessions struct session_list live = those_with_sandboxes(&all);
    if (!live.count)
        return deadline_in_ms(FORGET_PAUSED_MS);

    if (now_us() >= memory.next_at)
        hold_memory_budget(&memory, &live);
    if (now_us() >= account_at) {
        for (size_t i = 0; i < live.count; i++)
            check_sandbox(live.items[i]);
        account_at = isolation.cgroup == CGROUP_NONE
                         ? deadline_in_ms(ACCOUNT_WITHOUT_CGROUP_MS)
                         : MAX(memory.next_at, deadline_in_ms(ACCOUNT_WITH_CGROUP_MS));
    }
    int64_t next = MIN(memory.next_at, account_at);
    for (size_t i = 0; i < live.count; i++) {
        int64_t due = check_time(live.items[i]);
        next = MIN(next, due);
    }
    return next;
}

static struct periodic_task reaper = PERIODIC_TASK("session-reaper", reap, 0);

static void wake_reaper(void)
{
    periodic_task_wake(&reaper);
}

/* The lease */

static void wake_cleaner(void)
{
    periodic_task_wake(&cleaner);
}

static int clean_up_after_leases(struct error *err)
{
    wake_cleaner();
    int r = store_sessions_release_abandoned(err);
    return r < 0 ? r : images_end_stale_holds(err);
}

static struct lease_holder lease_holder = {
    .on_lease_ended = sessions_lose_claims,
    .on_lease_held = wake_cleaner,
    .clean_up = clean_up_after_leases,
    .count_sessions = registry_count,
};

/* The service's own start and stop */

int sessions_start(struct error *err)
{
    store_sessions_recover("the service restarted");
    images_start();
    registry_watch(wake_reaper);
    int r = periodic_task_start(&cleaner, err);
    if (r >= 0 && (r = periodic_task_start(&reaper, err)) < 0)
        periodic_task_stop(&cleaner);
    if (r >= 0)
        nodes_add_holder(&lease_holder);
    return r;
}

void sessions_drain(int64_t deadline)
{
    sessions_refuse_starts(deadline);
    auto_sessions struct session_list live = registry_list_sessions();
    for (size_t i = 0; i < live.count; i++)
        session_pause_for_stop(live.items[i]);
}

void sessions_await_handover(void)
{
    if (store_is_shared())
        sessions_await_pauses();
}

void sessions_stop(void)
{
    /* A pause that waits for the database needs a deadline, even if there was no drain. */
    if (sessions_stop_deadline() == NEVER)
        sessions_refuse_starts(now_us());
    sessions_await_pauses();
    periodic_task_stop(&reaper);
    periodic_task_stop(&cleaner);
    /* A session that was being made as the drain began may have been missed by it. */
    sessions_drain(deadline_in_ms(config.drain_ms / 4));
    sessions_await_pauses();
    (void)clean_up(false);
    nodes_remove_holder(&lease_holder);
    sessions_lose_claims();
    (void)registry_forget_unused();
}
