/* The life of a session. Every change of a session's state is made in this file.
 *
 *     starting -> ready <-> busy
 *                   |        |
 *                   +--------+-> ended -> freed
 *
 * starting  Its sandbox is being made. Nobody else can see it, and a failure leaves no trace.
 * ready     It is in the registry and in the store, and its idle timeout is running.
 * busy      It has an activity: a call or a command that has not ended, or an upload.
 * ended     Its sandbox is killed and its waiting calls are cancelled. It has left the registry,
 *           and only its record in the store can be found.
 * freed     The last handle was released, and its memory and descriptors are back in the budgets.
 *           The registry, each activity and each request about it hold one handle each.
 *
 * A ready or busy session is ended by one of these:
 *
 *     a request    DELETE, or its like in another protocol
 *     a call       that finds the sandbox dead
 *     the reaper   when its idle timeout or its lifetime is up, its sandbox has died, it stays past
 *                  its own memory limit, or memory.c chooses it to hold the memory budget
 *     the service  when it stops; after a crash, the next start marks the record as ended
 *
 * The reaper and the cleaner are background threads. They sleep while there is no session. */
#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/periodic_task.h"
#include "environments/environments.h"
#include "host/isolation.h"
#include "keys/keys.h"
#include "languages/preloads.h"
#include "languages/python_site.h"
#include "sandbox/layout.h"
#include "sessions/context.h"
#include "sessions/memory.h"
#include "store/sessions.h"

/* A new session counts as this much until it is first measured. */
enum { INITIAL_BYTES = 8 * MIB };
/* Without a cgroup, measuring a session means reading /proc for each of its processes. */
enum { ACCOUNT_WITH_CGROUP_MS = 100, ACCOUNT_WITHOUT_CGROUP_MS = 1000 };
enum { MAX_CHECKS_PAST_LIMIT = 2 };

static int64_t reap(bool was_woken);
static struct periodic_task reaper = PERIODIC_TASK("session-reaper", reap, 0);

/* Starting */

static int reserve(struct session *session, struct error *err)
{
    /* A key that has a session already leaves room for the first sessions of other keys. */
    bool leaves_room = keys_have_several_owners() && registry_count_of(session->caller.owner);
    int r = session_reserve_descriptors(DESCRIPTORS_OF_SESSION,
                                        leaves_room ? 2 * DESCRIPTORS_OF_SESSION : 0, err);
    if (r < 0)
        return r;
    session->descriptors = DESCRIPTORS_OF_SESSION;
    return session_account_upload(session, INITIAL_BYTES, err);
}

static int open_sandbox(struct session *session, const struct session_request *request,
                        struct error *err)
{
    struct python_site *site = session_site(session);
    python_site_add_variables(site, &session->env);
    variables_put_all(&session->env, &request->env);
    /* It comes from the largest template, since what the session will import is not known. */
    int r = python_site_take_ready_sandbox(site, USE_SESSION, preload_allowed_by(&request->env),
                                           &session->limits, &session->ready, err);
    ready_sandbox_close_streams(&session->ready); /* Each call brings its own. */
    if (r < 0)
        return r;
    session->ready.uplink = uplink_new(session->ready.sandbox, &request->network,
                                       session->caller.owner, &session->limits);
    return 0;
}

static json_t *describe_settings(const struct session_request *request, int64_t created_at)
{
    return json_pack("{s:o, s:o, s:o, s:o, s:o, s:I, s:o}", "environment",
                     json_of_text(request->environment), "limits", json_of_limits(&request->limits),
                     "network", json_of_network_access(&request->network), "secrets",
                     json_of_strings(&request->network.secrets), "metadata",
                     request->metadata ? json_incref(request->metadata) : json_object(),
                     "idle_timeout_ms", (json_int_t)request->idle_timeout_ms, "created_at",
                     json_of_time(created_at));
}

int sessions_create(const struct session_request *request, const struct session_options *options,
                    struct session **ret, struct error *err)
{
    static const struct session_options native;
    options = options ? options : &native;
    auto_session struct session *session = session_new();
    session->caller = request->caller;
    session->limits = request->limits;
    session->idle_timeout_ms = request->idle_timeout_ms;
    session->marks_values = options->marks_values;

    int r = registry_check_room(&request->caller, err);
    if (r >= 0 && request->environment)
        r = environments_acquire(request->environment, &session->environment, err);
    if (r >= 0)
        r = reserve(session, err);
    if (r >= 0)
        r = open_sandbox(session, request, err);
    if (r < 0)
        return r;

    new_id("ses", session->id);
    random_hex(session->secret, sizeof session->secret - 1);
    session->created_at = wall_us();
    session->settings = describe_settings(request, session->created_at);
    session->used_at = now_us();
    session->expires_at = options->lifetime_ms ? deadline_in_ms(options->lifetime_ms) : NEVER;
    session->contexts = context_new(session, language_default(),
                                    options->directory ? options->directory : SANDBOX_WORKSPACE);
    r = registry_add_session(session, err);
    if (r < 0)
        return r;
    r = store_sessions_add(session->id, session->caller.owner, session->settings, err);
    if (r < 0) {
        registry_remove_session(session);
        return r;
    }
    periodic_task_wake(&reaper);
    *ret = TAKE(session);
    return 0;
}

/* Ready and busy */

static int check_locked(const struct session *session, struct error *err)
{
    if (!session->end_reason)
        return 0;
    return error_set(err, ERROR_CONFLICT, ESHUTDOWN, NULL,
                     "The session has ended: %s. Its variables and files are gone; create another.",
                     session->end_reason);
}

int session_check(struct session *session, struct error *err)
{
    LOCK(&session->lock);
    return check_locked(session, err);
}

bool session_has_ended(struct session *session)
{
    LOCK(&session->lock);
    return session->end_reason;
}

static int touch_locked(struct session *session, struct error *err)
{
    int r = check_locked(session, err);
    if (r >= 0) {
        session->used_at = now_us();
        session->last_used = wall_us();
    }
    return r;
}

int session_touch(struct session *session, struct error *err)
{
    LOCK(&session->lock);
    return touch_locked(session, err);
}

int session_begin_activity(struct session *session, struct error *err)
{
    LOCK(&session->lock);
    int r = touch_locked(session, err);
    if (r >= 0) {
        session->activities++;
        (void)session_retain(session);
    }
    return r;
}

void session_end_activity(struct session *session)
{
    {
        LOCK(&session->lock);
        struct error ended;
        (void)touch_locked(session, &ended);
        session->activities--;
    }
    session_release(session);
}

int session_set_lifetime(struct session *session, int64_t ms, struct error *err)
{
    LOCK(&session->lock);
    int r = touch_locked(session, err);
    if (r >= 0) {
        session->expires_at = deadline_in_ms(ms);
        periodic_task_wake(&reaper);
    }
    return r;
}

/* Ending */

/* Returns false if it had ended already. Otherwise finish_ending() must follow. */
static bool begin_ending(struct session *session, const char *reason)
{
    {
        LOCK(&session->lock);
        if (session->end_reason)
            return false;
        session->end_reason = xstrdup(reason);
        session->ended = wall_us();
    }
    sandbox_kill(session->ready.sandbox);
    return true;
}

static void finish_ending(struct session *session)
{
    struct session_record record = {.id = session->id};
    struct error ended;
    bool was_busy = false;
    {
        LOCK(&session->lock);
        record.end_reason = session->end_reason;
        record.ended_at = session->ended;
        record.last_used_at = session->last_used;
        was_busy = session->activities > 0;
        (void)check_locked(session, &ended);
    }
    uplink_set_access(session->ready.uplink, &(struct network_access){NETWORK_OFF});
    /* Left to wait for their turn, they would keep the session's files in memory until it came. */
    if (was_busy)
        jobs_cancel_waiting_calls(session->id, ended.message);
    store_sessions_end(&record);
    registry_remove_session(session);
}

bool session_end(struct session *session, const char *reason)
{
    if (!begin_ending(session, reason))
        return false;
    finish_ending(session);
    return true;
}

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
    auto_sessions struct session_list taken = take_ending();
    for (size_t i = 0; i < taken.count; i++)
        finish_ending(taken.items[i]);
    return NEVER;
}

static struct periodic_task cleaner = PERIODIC_TASK("session-cleaner", clean_up, 0);

/* Storing an end waits for the disk, and freeing a session waits until its processes have died.
 * Other sessions go on growing meanwhile, so the reaper only kills, and leaves the rest to the
 * cleaner. */
static void end_without_waiting(struct session *session, const char *reason)
{
    if (!begin_ending(session, reason))
        return;
    LOCK(&ending_lock);
    ending.items = xrealloc(ending.items, ending.count + 1, sizeof(struct session *));
    ending.items[ending.count++] = session_retain(session);
    periodic_task_wake(&cleaner);
}

/* The reaper */

/* Ends the session if its time is up. Returns when it may next be. */
static int64_t check_time(struct session *session)
{
    int64_t now = now_us(), idle_at = 0, expires_at = 0;
    {
        LOCK(&session->lock);
        /* A busy session cannot have been idle for its timeout sooner than that long from now. */
        idle_at = (session->activities ? now : session->used_at) + session->idle_timeout_ms * 1000;
        expires_at = session->expires_at;
    }
    if (expires_at <= now)
        end_without_waiting(session, "its lifetime ran out");
    else if (idle_at <= now)
        end_without_waiting(session, "it was idle for longer than its idle_timeout_ms");
    return MIN(idle_at, expires_at);
}

static bool is_busy(struct session *session)
{
    LOCK(&session->lock);
    return session->activities > 0;
}

/* Without a cgroup, nothing else holds a session to its limit between calls. Its variables go
 * first, and its files only if that was not enough. */
static void check_sandbox(struct session *session)
{
    bool is_past_limit = session_account(session).past_memory_limit && !is_busy(session);
    session->checks_past_limit = is_past_limit ? session->checks_past_limit + 1 : 0;
    if (!sandbox_is_alive(session->ready.sandbox))
        end_without_waiting(session, "its sandbox was lost");
    else if (session->checks_past_limit == 1)
        contexts_discard_idle(session);
    else if (session->checks_past_limit > MAX_CHECKS_PAST_LIMIT)
        end_without_waiting(session, "between calls, it used more than its limits.memory_mb");
}

static void hold_memory_budget(struct memory_check *check, const struct session_list *live)
{
    if (!memory_check_is_near_budget(check, live))
        return;
    for (size_t i = 0; i < live->count; i++)
        (void)session_account(live->items[i]);
    for (struct session *victim; (victim = memory_choose_victim(check, live));)
        end_without_waiting(victim, "sessions together outgrew the service's memory budget, and "
                                    "this one was the largest of its key");
}

static int64_t reap(__attribute__((unused)) bool was_woken)
{
    static struct memory_check memory;
    static int64_t account_at;
    auto_sessions struct session_list live = registry_list_sessions();
    if (!live.count)
        return NEVER;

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

/* The service's own start and stop */

int sessions_start(struct error *err)
{
    store_sessions_end_all("the service restarted");
    int r = periodic_task_start(&cleaner, err);
    if (r >= 0 && (r = periodic_task_start(&reaper, err)) < 0)
        periodic_task_stop(&cleaner);
    return r;
}

void sessions_stop(void)
{
    periodic_task_stop(&reaper);
    periodic_task_stop(&cleaner);
    (void)clean_up(false);
    auto_sessions struct session_list live = registry_list_sessions();
    for (size_t i = 0; i < live.count; i++)
        (void)session_end(live.items[i], "the service stopped");
}
