#include "sessions/pausing.h"

#include <signal.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/thread.h"
#include "nodes/nodes.h"
#include "sessions/context.h"
#include "sessions/memory.h"
#include "sessions/snapshots.h"
#include "store/store.h"

/* Calls leave the last quarter of --drain-ms, up to this much, for saving their variables. */
enum { MAX_SAVING_TIME_US = 5000000 };

/* Where another replica takes over, a command gets this long to finish. It may be a server that
 * never does, and new calls wait meanwhile. */
enum { COMMAND_GRACE_MS = 5000 };

enum { MAX_PAUSES_FOR_ROOM = 16 };

/* A save is tried this often while the database refuses it, and without end while that is away. */
enum { MAX_SAVE_ATTEMPTS = 10, SAVE_RETRY_US = 500000 };

/* A call or an upload gets this long to finish once the lifetime has run out. */
enum { EXPIRY_GRACE_MS = 1000 };

enum { EVENT_PAUSED, EVENT_RESUMED, EVENT_NOT_SAVED };
static const char *const event_names[] = {"paused", "resumed", "not_saved", NULL};
METRIC(pauses, .name = "cordon_session_pauses_total", .type = METRIC_COUNTER, .label = "event",
       .values = event_names,
       .help = "Sessions that were paused or resumed, or that had to go and could not be saved.");

/* Pausing */

static int store_checkpoint(struct session *session, struct checkpoint *checkpoint,
                            struct error *err)
{
    LOCK(&session->row_lock);
    json_auto_t *definition = session_describe_checkpoint(session, checkpoint);
    int r = store_checkpoint_save(checkpoint, err);
    if (r >= 0)
        session->row_may_be_paused = false;
    else if (r == -EINPROGRESS && checkpoint->pause_reason)
        session->row_may_be_paused = true;
    return r < 0 ? session_unless_ended(session, r, err) : r;
}

/* Replaces a held session's checkpoint. With a `pause_reason`, it then pauses. */
static int save(struct session *session, const struct save_options *options,
                const char *pause_reason, struct error *err)
{
    if (session->is_paused)
        return 0;
    auto_image struct image image = {0};
    int r = state_save(session, options, &image, err);
    if (r < 0)
        return r;
    struct checkpoint checkpoint = {
        .image = &image, .pause_reason = pause_reason, .max_bytes = state_quota(options)};
    r = store_checkpoint(session, &checkpoint, err);
    if (r < 0)
        return r;
    session_note_checkpoint(session);
    if (pause_reason &&
        (r = session_become_paused(session, pause_reason, checkpoint.saved_at, err)) >= 0)
        metric_add(&pauses, EVENT_PAUSED, 1);
    return r;
}

static bool is_database_failure(int r, const struct error *err)
{
    return r < 0 && r != -ENOLINK && err->kind == ERROR_UNAVAILABLE && store_is_shared();
}

/* Pauses a session that must go. An outage of a shared database only makes it wait. */
static int save_patiently(struct session *session, const struct save_options *options,
                          const char *pause_reason, struct error *err)
{
    for (int attempts = 1;; sleep_us(SAVE_RETRY_US)) {
        int r = save(session, options, pause_reason, err);
        attempts = nodes_lease_state() == LEASE_HELD ? attempts + 1 : 0;
        if (!is_database_failure(r, err) || attempts > MAX_SAVE_ATTEMPTS ||
            now_us() >= sessions_stop_deadline() || session_has_ended(session))
            return r;
    }
}

int session_pause(struct session *session, const struct hangup *hangup, struct error *err)
{
    int r = session_hold(session, hangup, err);
    if (r < 0)
        return r;
    r = save(session, &(struct save_options){0}, "that was asked for", err);
    session_end_hold(session);
    return r;
}

static struct expiry swap_expiry(struct session *session, struct expiry expiry)
{
    LOCK(&session->lock);
    struct expiry before = session->expiry;
    session->expiry = expiry;
    return before;
}

static int suspend(struct session *session, bool files_only, struct error *err)
{
    if (session->is_paused && session_info(session).is_suspended)
        return error_set(err, ERROR_CONFLICT, EALREADY, NULL, "The session is paused already.");
    struct expiry before =
        swap_expiry(session, (struct expiry){now_us(), files_only ? ON_EXPIRY_SUSPEND_FILES
                                                                  : ON_EXPIRY_SUSPEND});
    int r = session->is_paused ? session_store_settings(session, err)
                               : save(session, &(struct save_options){.files_only = files_only},
                                      "that was asked for", err);
    if (r < 0)
        (void)swap_expiry(session, before);
    return r;
}

int session_suspend(struct session *session, bool files_only, const struct hangup *hangup,
                    struct error *err)
{
    int r = session_hold(session, hangup, err);
    if (r < 0)
        return r;
    r = suspend(session, files_only, err);
    session_end_hold(session);
    return r;
}

/* A held session goes back to the checkpoint that it has, as after a crash, or ends if it has none.
 */
static void fall_back(struct session *session, const char *reason)
{
    struct error ignored;
    int64_t paused_at = wall_us();
    int r = store_checkpoint_fall_back(session->id, session->lease, reason, paused_at, &ignored);
    /* What a shared database could not be told now, it is told when the session is settled. */
    if (r > 0 || (r < 0 && store_is_shared() && session->has_checkpoint))
        (void)session_become_paused(session, reason, paused_at, &ignored);
    else
        session_end(session, reason);
}

/* It must give up its sandbox, and could not be saved. */
static void give_up(struct session *session, const char *reason, const struct error *err)
{
    if (session_has_ended(session))
        return;
    metric_add(&pauses, EVENT_NOT_SAVED, 1);
    log_warning("cannot pause %s: %s", session->id, err->message);
    struct bytes cause = bytes_of(err->message);
    auto_free char *failure = xformat("%s, and it could not be paused (%.*s)", reason,
                                      (int)(cause.size - bytes_end_with(cause, ".")), cause.data);
    fall_back(session, failure);
}

static const struct save_options forced = {.is_forced = true};

/* Resuming */

/* Without a new lifetime, the reaper would suspend it again at once. */
static void renew_if_suspended(struct session *session)
{
    {
        LOCK(&session->lock);
        if (!session_is_suspended_locked(session))
            return;
        session_start_lifetime_locked(session, session->lifetime.renewed_ms);
    }
    struct error err;
    if (session_store_settings(session, &err) < 0)
        log_warning("cannot store the new lifetime of %s: %s", session->id, err.message);
}

int session_load(struct session *session, const struct image *image,
                 const struct load_options *options, bool is_checkpoint, struct error *err)
{
    bool was_paused = session->is_paused;
    auto_session struct session *donor = NULL;
    int r = was_paused ? registry_take_place(session, err) : 0;
    if (r >= 0)
        r = session_rebuild(session, image, options, &donor, err);
    if (r >= 0)
        r = is_checkpoint
                ? store_checkpoint_resume(session->id, session->caller.owner, session->lease,
                                          registry_max_running(&session->caller), err)
                : store_checkpoint(session, &(struct checkpoint){.image = image}, err);
    if (r >= 0)
        r = session_replace_sandbox(session, donor, err);
    if (r >= 0)
        renew_if_suspended(session);
    if (r < 0 && was_paused)
        registry_give_up_place(session);
    return r;
}

char *session_describe_pause(const struct session *session, int64_t behind_since)
{
    const char *reason = session->pause_reason;
    if (reason && !behind_since)
        return xformat("The session was paused, because %s.", reason);
    char time[TIMESTAMP_SIZE];
    format_timestamp(behind_since, time);
    return xformat("The session has come back from its last pause or snapshot, as it was at %s, "
                   "because %s. What it did after that is gone.",
                   time, reason ? reason : "the service stopped without pausing it");
}

/* Pauses one of the owner's idle sessions, so that those cannot keep out the one that it wants. One
 * that cannot be saved runs on, since no session may lose its work for another's convenience. */
static bool make_room(const char *owner)
{
    auto_sessions struct session_list live = registry_list_sessions();
    struct session *idle = memory_choose_idle(owner, &live);
    if (!idle || !session_hold_if_idle(idle))
        return false;
    struct error err;
    int r = save(idle, &forced, MEMORY_REASON, &err);
    if (r < 0 && !session_call_off_pause(idle))
        give_up(idle, MEMORY_REASON, &err);
    session_end_hold(idle);
    return r >= 0;
}

int session_resume(struct session *session, bool drops_variables, struct error *err)
{
    struct session_info info = session_info(session);
    auto_image struct image image = {0};
    json_auto_t *definition = NULL;
    int64_t behind_since = 0;
    int r = store_checkpoint_open(session->id, &image, &definition, &behind_since, err);
    auto_free char *occasion = session_describe_pause(session, behind_since);
    struct load_options options = {occasion, .always_warns = behind_since, .spares_files = true,
                                   .files_only = info.is_files_only ||
                                                 (drops_variables && info.is_suspended)};
    if (r >= 0)
        r = session_load(session, &image, &options, true, err);
    for (int pauses_left = MAX_PAUSES_FOR_ROOM;
         r == -ENOMEM && pauses_left-- && make_room(session->caller.owner);)
        r = session_load(session, &image, &options, true, err);
    if (r >= 0)
        metric_add(&pauses, EVENT_RESUMED, 1);
    return r;
}

/* Pauses that nobody waits for. Each has a thread, since it mostly waits for an interpreter. */

struct pause {
    struct session *session;
    const char *reason;
    int64_t deadline;
};

static struct task_group unfinished;

void sessions_await_pauses(void)
{
    task_group_wait(&unfinished);
}

static struct pause *pause_new(struct session *session, const char *reason, int64_t deadline)
{
    struct pause *pause = NEW(struct pause);
    *pause = (struct pause){session_retain(session), reason, deadline};
    return pause;
}

static void pause_free(struct pause *pause)
{
    session_release(pause->session);
    free(pause);
}

static void pause_idle(void *argument)
{
    struct pause *pause = argument;
    struct error err;
    int r = save_patiently(pause->session, &forced, pause->reason, &err);
    if (r < 0 && !(is_database_failure(r, &err) && session_call_off_pause(pause->session)))
        give_up(pause->session, pause->reason, &err);
    session_end_hold(pause->session);
    pause_free(pause);
}

bool session_pause_if_idle(struct session *session, const char *reason)
{
    if (!session_hold_if_idle(session))
        return false;
    struct pause *pause = pause_new(session, reason, 0);
    if (task_group_start(&unfinished, "session-pause", pause_idle, pause))
        return true;
    session_end_hold(session);
    pause_free(pause);
    return false;
}

static void pause_lost(void *argument)
{
    struct pause *pause = argument;
    fall_back(pause->session, pause->reason);
    session_end_hold(pause->session);
    pause_free(pause);
}

static bool has_checkpoint(struct session *session)
{
    LOCK(&session->lock);
    return session->has_checkpoint;
}

/* The hold is taken here, so that the next call waits for the pause and then resumes it. */
bool session_survive_lost_sandbox(struct session *session)
{
    struct error ignored;
    if (!has_checkpoint(session))
        return false;
    if (session_hold_at_once(session, now_us(), &ignored) < 0)
        return true;
    session_abandon_sandbox(session);
    struct pause *pause = pause_new(session, LOST_SANDBOX_REASON, 0);
    if (task_group_start(&unfinished, "session-pause", pause_lost, pause))
        return true;
    session_end_hold(session);
    pause_free(pause);
    return false;
}

void session_notice_lost_sandbox(struct session *session)
{
    struct error ignored;
    if (session_check_sandbox(session, &ignored) >= 0 &&
        !sandbox_is_alive(session->ready.sandbox) && !session_survive_lost_sandbox(session))
        session_end(session, LOST_SANDBOX_REASON);
}

/* The stop of the service, and the end of a lifetime */

/* Returns false if the session has ended. Another hold may be waiting for an interpreter that
 * hangs, with more time than the service has. */
static bool hold_by(struct session *session, int64_t deadline)
{
    struct error ignored;
    int r = 0;
    while ((r = session_hold_at_once(session, deadline, &ignored)) == -ETIMEDOUT) {
        LOCK(&session->lock);
        for (struct context *context = session->contexts; context; context = context->next)
            if (context->running)
                process_signal(context->running, SIGKILL, true);
        deadline = deadline_in_ms(100);
    }
    return r >= 0;
}

/* It needs a hold, or a request that waited for an earlier one could begin just after this. */
static void finish_requests(struct session *session, int64_t deadline)
{
    if (!session_await_activities(session, ACTIVITY_CALL, deadline)) {
        jobs_interrupt_calls(session->id);
        (void)session_await_activities(session, ACTIVITY_CALL, NEVER);
    }
    /* An upload that ended after the save would be acknowledged, and then be missing. */
    if (!session_await_activities(session, ACTIVITY_FILES, deadline))
        session_abandon_sandbox(session);
}

/* The files are saved at once, even under a running call, in case the service is killed before it
 * is done. The second save then costs only what has changed. Files are never given up for time. */
static void pause_for_stop(void *argument)
{
    struct pause *pause = argument;
    struct session *session = pause->session;
    struct error err;
    int64_t calls_until = pause->deadline - MIN(config.drain_ms * 1000 / 4, MAX_SAVING_TIME_US);
    int64_t commands_until = store_is_shared() ? deadline_in_ms(COMMAND_GRACE_MS) : 0;
    if (hold_by(session, pause->deadline)) {
        (void)save(session, &(struct save_options){now_us(), .is_forced = true}, NULL, &err);
        session_end_hold(session);
    }
    /* There is no hold meanwhile, since a call may be waiting for an upload. */
    (void)session_await_activities(session, ACTIVITY_CALL, calls_until);
    (void)session_await_activities(session, ACTIVITY_COMMAND, MIN(commands_until, calls_until));
    if (hold_by(session, pause->deadline)) {
        finish_requests(session, calls_until);
        struct save_options options = {pause->deadline, .is_forced = true};
        if (save_patiently(session, &options, pause->reason, &err) < 0)
            give_up(session, pause->reason, &err);
        session_end_hold(session);
    }
    pause_free(pause);
}

void session_pause_for_stop(struct session *session)
{
    {
        LOCK(&session->lock);
        if (session->is_leaving || (session->is_paused && !session->is_held))
            return;
        session->is_leaving = true;
    }
    struct pause *pause =
        pause_new(session, store_is_shared() ? "its replica stopped" : "the service stopped",
                  sessions_stop_deadline());
    task_group_run(&unfinished, "session-pause", pause_for_stop, pause);
}

/* A lifetime is a bound, so a call that is still running is interrupted. The hold may have had to
 * wait for a request that gave the session a new lifetime. */
static void suspend_expired(void *argument)
{
    struct pause *pause = argument;
    struct session *session = pause->session;
    if (hold_by(session, NEVER)) {
        struct session_info info = session_info(session);
        struct save_options options = {.is_forced = true, .files_only = info.is_files_only};
        struct error err;
        if (info.is_suspended && !session->is_paused) {
            finish_requests(session, pause->deadline);
            if (save_patiently(session, &options, pause->reason, &err) < 0)
                give_up(session, pause->reason, &err);
        }
        session_end_hold(session);
    }
    {
        LOCK(&session->lock);
        session->is_expiring = false;
    }
    pause_free(pause);
}

void session_suspend_expired(struct session *session)
{
    LOCK(&session->lock);
    if (session->is_expiring)
        return;
    struct pause *pause =
        pause_new(session, "its lifetime ran out", deadline_in_ms(EXPIRY_GRACE_MS));
    session->is_expiring = task_group_start(&unfinished, "session-pause", suspend_expired, pause);
    if (!session->is_expiring)
        pause_free(pause);
}
