/* The life of a session. Every change of state that this replica makes is made in this file.
 *
 *     starting -> ready <-> busy
 *                  | ^       |
 *                  v |       |
 *                 held <-> paused
 *                   |        |
 *                   +--------+-> ended -> freed
 *
 * starting  Its sandbox is being made (create.c). Nobody else can see it, and a failure leaves no
 *           trace.
 * ready     It has a place in the registry and a record in the store. Its idle timeout is running.
 * busy      It has an activity: a call or a command that has not ended, or a request about files.
 * held      One thread has it to itself, to save its state or to replace its sandbox, and new
 *           activities wait. Calls and holds take their turns in the order in which they came. A
 *           command runs on through a hold, and dies only with its sandbox. The API says busy.
 * paused    It has no sandbox and no place, and its state is a checkpoint in the store. It stays in
 *           the registry only while some request has a handle on it. The next activity resumes it.
 * ended     Its sandbox is killed, its waiting calls are cancelled and its checkpoint is deleted.
 *           It has left the registry, and only its record in the store can be found.
 * freed     The last handle was released, and its memory and descriptors are back in the budgets.
 *           The registry, each activity and each request about it hold one handle each.
 *
 * A session never changes by halves. To resume or roll back, a second session is built beside it,
 * and the two then swap sandboxes. To pause, it swaps with an empty one.
 *
 * With a shared database, only the replica that has claimed a session changes its state (claims.h).
 * If that replica's lease ends, the session is as after a crash.
 *
 * It is paused (pausing.c):
 * - by POST …/pause, and by a stop of the service;
 * - by the reaper, when it is idle and either memory is short or it asked for that;
 * - by the reaper, when its lifetime has run out and it asked for that;
 * - by a crash, by the death of its sandbox, or by a failure to save it in the last three cases,
 *   if it has a checkpoint.
 *
 * It is ended:
 * - by DELETE, or its like in another protocol;
 * - by the reaper, when its time is up, it stays past its own memory limit, or pausing others
 *   cannot free enough;
 * - by such a crash, death or failure, if it has no checkpoint. */
#include "sessions/lifecycle.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "nodes/nodes.h"
#include "sessions/claims.h"
#include "sessions/context.h"
#include "sessions/record.h"
#include "sessions/registry.h"
#include "store/store.h"

enum { HANGUP_CHECK_MS = 200 };

#define SANDBOX_GONE "The session was paused or rolled back, which ended what was running in it."

pthread_mutex_t sandboxes_lock = PTHREAD_MUTEX_INITIALIZER;

/* Starting */

static _Atomic int64_t stop_deadline = NEVER;

void sessions_refuse_starts(int64_t deadline)
{
    stop_deadline = deadline;
}

int64_t sessions_stop_deadline(void)
{
    return stop_deadline;
}

int sessions_check_may_start(struct error *err)
{
    if (stop_deadline == NEVER)
        return nodes_check_lease(err);
    return refuse(err, ERROR_UNAVAILABLE,
                  "The service is stopping. Its sessions are paused, and can be used again once it "
                  "is back.");
}

int sessions_publish(struct session *const *sessions, struct checkpoint *checkpoints,
                     const struct keyed_request *made_by, size_t count, struct error *err)
{
    auto_free struct session_record *records = xcalloc(count, sizeof *records);
    int64_t lease = nodes_lease().id;
    for (size_t i = 0; i < count; i++) {
        /* The hold keeps the reaper from pausing one that has no record yet. */
        sessions[i]->is_held = true;
        sessions[i]->has_checkpoint = checkpoints[i].image;
        sessions[i]->used_at = now_us();
        sessions[i]->lease = checkpoints[i].lease = lease;
        sessions[i]->is_claimed = lease;
        records[i] = (struct session_record){sessions[i]->id, sessions[i]->caller.owner,
                                             sessions[i]->settings, .made_by = made_by};
    }
    int r = registry_add_sessions(sessions, count, err);
    if (r >= 0)
        r = store_sessions_add(records, checkpoints, count, err);
    for (size_t i = 0; i < count; i++) {
        if (r >= 0)
            session_end_hold(sessions[i]);
        else if (r == -EINPROGRESS) /* Its row may have been stored all the same. */
            session_end(sessions[i], "the database was lost as it started");
        else
            registry_remove_session(sessions[i]);
    }
    return r;
}

/* Ready and busy */

static int check_locked(const struct session *session, struct error *err)
{
    if (!session->end_reason)
        return 0;
    if (session->is_lost)
        return error_set(err, ERROR_UNAVAILABLE, ENOLINK, NULL,
                         "The replica that ran the session has lost its lease, and has stopped it. "
                         "Try again to learn what is left of it.");
    return error_set(err, ERROR_CONFLICT, ESHUTDOWN, NULL,
                     "The session has ended: %s. Its variables and files are gone; create another.",
                     session->end_reason);
}

int session_check(struct session *session, struct error *err)
{
    LOCK(&session->lock);
    return check_locked(session, err);
}

int session_unless_ended(struct session *session, int r, struct error *err)
{
    int ended = session_check(session, err);
    return ended < 0 ? ended : r;
}

int session_check_sandbox(struct session *session, struct error *err)
{
    LOCK(&session->lock);
    int r = check_locked(session, err);
    if (r >= 0 && session->is_losing_sandbox)
        return error_set(err, ERROR_CONFLICT, ECANCELED, NULL, SANDBOX_GONE);
    return r;
}

static void touch_locked(struct session *session)
{
    if (session->end_reason)
        return;
    session->used_at = now_us();
    session->last_used = wall_us();
}

int session_touch(struct session *session, struct error *err)
{
    LOCK(&session->lock);
    touch_locked(session);
    return check_locked(session, err);
}

static bool await_change(struct session *session, int64_t deadline)
{
    return wait_until(&session->changed, &session->lock, deadline);
}

static void announce_change(struct session *session)
{
    (void)pthread_cond_broadcast(&session->changed);
}

static bool has_calls_or_transfers(const struct session *session)
{
    return session->activities[ACTIVITY_CALL] || session->activities[ACTIVITY_FILES];
}

/* Joins the line of calls and holds, and waits to be first. A hold must also be alone. */
static int await_turn(struct session *session, bool must_be_alone, const struct hangup *hangup,
                      struct error *err)
{
    struct turn turn;
    bool has_left = false;
    TAILQ_INSERT_TAIL(&session->turns, &turn, in_line);
    while (!session->end_reason && !has_left &&
           (session->is_held || TAILQ_FIRST(&session->turns) != &turn ||
            (must_be_alone && has_calls_or_transfers(session)))) {
        (void)await_change(session, hangup ? deadline_in_ms(HANGUP_CHECK_MS) : NEVER);
        has_left = hangup && hangup->happened(hangup->context);
    }
    TAILQ_REMOVE(&session->turns, &turn, in_line);
    announce_change(session);
    return has_left ? refuse(err, ERROR_CONFLICT, "The caller left before its turn.")
                    : check_locked(session, err);
}

static void hold_locked(struct session *session)
{
    session->is_held = true;
    session->idle_bytes = 0;
    session->bytes_before_hold = session->counted_bytes;
}

static void begin_activity_locked(struct session *session, enum activity activity)
{
    touch_locked(session);
    session->activities[activity]++;
    /* It may begin and end between two checks, and what it allocates is not idle growth. */
    session->idle_bytes = session->growth_bytes = 0;
    (void)session_retain(session);
}

int session_begin_activity(struct session *session, enum activity activity, struct error *err)
{
    LOCK(&session->lock);
    /* Only calls stand in line. A running call may be waiting for a file, which must get past a
     * snapshot that waits for that call. */
    while (activity != ACTIVITY_CALL && session->is_held && !session->end_reason)
        (void)await_change(session, NEVER);
    int r = activity == ACTIVITY_CALL ? await_turn(session, false, NULL, err)
                                      : check_locked(session, err);
    if (r < 0)
        return r;
    if (session->is_paused)
        hold_locked(session);
    else
        begin_activity_locked(session, activity);
    return session->is_paused;
}

void session_end_activity(struct session *session, enum activity activity)
{
    {
        LOCK(&session->lock);
        touch_locked(session);
        session->activities[activity]--;
        announce_change(session);
    }
    session_release(session);
}

bool session_await_activities(struct session *session, enum activity activity, int64_t deadline)
{
    LOCK(&session->lock);
    while (session->activities[activity] && await_change(session, deadline)) {
    }
    return !session->activities[activity];
}

bool session_await_pause(struct session *session, int64_t deadline)
{
    LOCK(&session->lock);
    while (!session->end_reason && (!session->is_paused || session->is_held))
        if (!await_change(session, deadline))
            return false;
    return true;
}

/* Held */

int session_claim(struct session *session, struct error *err)
{
    if (!store_is_shared())
        return 0;
    CHANGE_SESSION(session, r, err);
    return r < 0 ? r : session_check(session, err);
}

static int hold_in_turn(struct session *session, const struct hangup *hangup, struct error *err)
{
    LOCK(&session->lock);
    int r = await_turn(session, true, hangup, err);
    if (r >= 0)
        hold_locked(session);
    return r;
}

int session_hold(struct session *session, const struct hangup *hangup, struct error *err)
{
    int r = hold_in_turn(session, hangup, err);
    if (r >= 0 && (r = session_claim(session, err)) < 0)
        session_end_hold(session);
    return r;
}

int session_hold_at_once(struct session *session, int64_t deadline, struct error *err)
{
    LOCK(&session->lock);
    while (session->is_held && !session->end_reason)
        if (!await_change(session, deadline))
            return fail(err, ETIMEDOUT, "the session is still being saved");
    int r = check_locked(session, err);
    if (r >= 0)
        hold_locked(session);
    return r;
}

bool session_hold_if_idle(struct session *session)
{
    LOCK(&session->lock);
    if (session->end_reason || session->is_paused || session_is_busy_locked(session))
        return false;
    hold_locked(session);
    session->must_pause = true;
    return true;
}

bool session_call_off_pause(struct session *session)
{
    LOCK(&session->lock);
    session->must_pause = session->is_losing_sandbox;
    return !session->must_pause;
}

static void end_hold_locked(struct session *session)
{
    disk_close(&session->disk);
    session->is_held = session->must_pause = false;
    session->used_at = now_us();
    announce_change(session);
}

void session_end_hold(struct session *session)
{
    struct error ignored;
    bool is_paused = false;
    {
        LOCK(&session->lock);
        end_hold_locked(session);
        is_paused = session->is_paused;
    }
    if (is_paused)
        (void)session_settle(session, &ignored);
}

void session_turn_hold_into(struct session *session, enum activity activity)
{
    LOCK(&session->lock);
    begin_activity_locked(session, activity);
    end_hold_locked(session);
}

void session_kill_processes(struct session *session)
{
    struct error ignored;
    LOCK(&session->lock);
    if (!session->must_pause || !session->ready.sandbox || session->is_losing_sandbox)
        return;
    (void)disk_open(&session->disk, session->ready.sandbox, &ignored);
    session->is_losing_sandbox = true;
    sandbox_kill(session->ready.sandbox);
}

void session_abandon_sandbox(struct session *session)
{
    LOCK(&session->lock);
    session->is_losing_sandbox = true;
}

/* Pausing, resuming and rolling back */

static void kill_sandbox(struct session *session)
{
    LOCK(&session->lock);
    session->is_losing_sandbox = true;
    if (session->ready.sandbox)
        sandbox_kill(session->ready.sandbox);
}

static void end_activities(struct session *session)
{
    kill_sandbox(session);
    /* A command may have begun just before the hold, and reach the queue only later. */
    for (int64_t patience_ms = 0;
         !session_await_activities(session, ACTIVITY_COMMAND, deadline_in_ms(patience_ms));
         patience_ms = HANGUP_CHECK_MS)
        jobs_cancel_waiting_calls(session->id, SANDBOX_GONE);
    /* Only the stop of the service can find either of these still going on. */
    (void)session_await_activities(session, ACTIVITY_CALL, NEVER);
    (void)session_await_activities(session, ACTIVITY_FILES, NEVER);
}

static void swap_sandboxes(struct session *a, struct session *b)
{
    SWAP(a, b, env);
    SWAP(a, b, environment);
    SWAP(a, b, ready);
    SWAP(a, b, descriptors);
    SWAP(a, b, counted_bytes);
    SWAP(a, b, uploaded_bytes);
    SWAP(a, b, contexts);
    SWAP(a, b, file_cache);
    SWAP(a, b, usage);
    SWAP(a, b, notice);
    SWAP(a, b, reduced_request);
    for (struct context *context = a->contexts; context; context = context->next)
        context->session = a;
    for (struct context *context = b->contexts; context; context = context->next)
        context->session = b;
}

/* Needs `sandboxes_lock`. */
static int take_over(struct session *session, struct session *donor, const char *pause_reason,
                     int64_t paused_at, struct error *err)
{
    LOCK(&session->lock);
    int r = check_locked(session, err);
    if (r < 0)
        return r;
    disk_close(&session->disk);
    swap_sandboxes(session, donor);
    session_adopt_settings_locked(session, donor);
    SWAP(session, donor, node);
    session->is_losing_sandbox = false;
    session->has_checkpoint = true;
    session->idle_bytes = session->growth_bytes = session->checks_past_limit = 0;
    session->bytes_before_hold = session->counted_bytes;
    session->is_paused = pause_reason;
    session->paused_at = paused_at;
    free(session->pause_reason);
    session->pause_reason = pause_reason ? xstrdup(pause_reason) : NULL;
    return 0;
}

static int exchange(struct session *session, struct session *donor, const char *pause_reason,
                    int64_t paused_at, struct error *err)
{
    end_activities(session);
    LOCK(&sandboxes_lock);
    return take_over(session, donor, pause_reason, paused_at, err);
}

int session_replace_sandbox(struct session *session, struct session *donor, struct error *err)
{
    int r = exchange(session, donor, NULL, 0, err);
    registry_announce_change();
    return r;
}

int session_become_paused(struct session *session, const char *reason, int64_t paused_at,
                          struct error *err)
{
    auto_session struct session *empty = session_new();
    int r = exchange(session, empty, reason, paused_at, err);
    if (r >= 0)
        registry_give_up_place(session);
    return r;
}

/* Ending */

bool session_begin_ending(struct session *session, const char *reason)
{
    LOCK(&session->lock);
    if (session->end_reason)
        return false;
    session->end_reason = xstrdup(reason);
    session->ended = wall_us();
    if (session->ready.sandbox)
        sandbox_kill(session->ready.sandbox);
    announce_change(session);
    return true;
}

void session_finish_ending(struct session *session)
{
    struct session_record record = {.id = session->id};
    struct error ended;
    bool was_busy = false;
    {
        LOCK(&session->lock);
        record.end_reason = session->end_reason;
        record.ended_at = session->ended;
        record.last_used_at = session->last_used;
        record.has_checkpoint = session->has_checkpoint || session->is_held;
        was_busy = session_is_busy_locked(session);
        (void)check_locked(session, &ended);
    }
    uplink_set_access(session->ready.uplink, &(struct network_access){NETWORK_OFF});
    /* Left to wait for their turn, they would keep the session's files in memory until it came. */
    if (was_busy)
        jobs_cancel_waiting_calls(session->id, ended.message);
    if (!store_is_shared())
        (void)store_sessions_end(&record, &ended);
    /* Until its end is stored, it must be found here, and not as its row has it. */
    if (session_settle(session, &ended) < 0)
        registry_give_up_place(session);
    else
        registry_remove_session(session);
}

void session_end(struct session *session, const char *reason)
{
    if (session_begin_ending(session, reason))
        session_finish_ending(session);
}

static void lose(struct session *session)
{
    {
        LOCK(&session->lock);
        session->is_lost = true;
    }
    /* Nothing is left to settle, so killing it does not wait for a write that is under way. */
    session->lease = 0;
    session_end(session, "its replica lost its lease");
    registry_remove_session(
        session); /* It may have ended before, and been waiting to be settled. */
}

void sessions_lose_claims(void)
{
    auto_sessions struct session_list claimed = registry_list_claimed();
    for (size_t i = 0; i < claimed.count; i++)
        lose(claimed.items[i]);
}

int session_delete(struct session *session, const char *reason, struct error *err)
{
    bool has_begun = false;
    {
        CHANGE_SESSION(session, r, err);
        if (r < 0)
            return r;
        has_begun = session_begin_ending(session, reason);
    }
    if (has_begun)
        session_finish_ending(session);
    int r = session_settle(session, err);
    if (r >= 0 && session_check(session, err) == -ENOLINK)
        return -ENOLINK;
    return r;
}
