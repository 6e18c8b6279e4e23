#include "sessions/session.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/overhead.h"
#include "environments/environments.h"
#include "sandbox/sampling.h"
#include "sessions/context.h"

struct session *session_new(void)
{
    struct session *session = NEW(struct session);
    session->references = 1;
    session->used_at = now_us();
    session->expires_at = NEVER;
    (void)pthread_mutex_init(&session->lock, NULL);
    return session;
}

struct session *session_retain(struct session *session)
{
    session->references++;
    return session;
}

void session_release(struct session *session)
{
    if (!session || --session->references)
        return;
    contexts_free(session->contexts);
    seat_destroy(&session->seat);
    environment_release(session->environment);
    if (session->budgeted)
        budget_give(&memory_budget, session->budgeted);
    strings_free(&session->env);
    json_decref(session->settings);
    free(session->end_reason);
    (void)pthread_mutex_destroy(&session->lock);
    free(session);
}

struct python_site *session_site(const struct session *session)
{
    return session->environment ? environment_site(session->environment) : NULL;
}

struct job_host session_host(const struct session *session)
{
    return (struct job_host){
        .session_id = session->id,
        .environment = json_text_member(session->settings, "environment"),
        .memory_need = session->limits.of[LIMIT_MEMORY_MB] * MIB,
    };
}

const char *session_id(const struct session *session)
{
    return session->id;
}

const struct caller *session_caller(const struct session *session)
{
    return &session->caller;
}

const char *session_secret(const struct session *session)
{
    return session->secret;
}

const struct limits *session_limits(const struct session *session)
{
    return &session->limits;
}

json_t *session_view(struct session *session)
{
    LOCK(&session->lock);
    const char *status = session->end_reason ? "ended" : session->activities ? "busy" : "ready";
    bool expires = !session->end_reason && session->expires_at != NEVER;
    json_t *view = json_pack("{s:s, s:s}", "id", session->id, "status", status);
    (void)json_object_update(view, session->settings);
    (void)json_object_update_new(
        view, json_pack("{s:o, s:o, s:o, s:o}", "last_used_at", json_of_time(session->last_used),
                        "expires_at",
                        json_of_time(expires ? wall_us() + session->expires_at - now_us() : 0),
                        "ended_at", json_of_time(session->ended), "end_reason",
                        json_of_text(session->end_reason)));
    return view;
}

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

int session_take_process(struct session *session, struct process **ret, struct error *err)
{
    {
        LOCK(&session->lock);
        *ret = TAKE(session->seat.process);
    }
    return *ret ? 0 : process_prepare(session->seat.sandbox, PACE_URGENT, ret, err);
}

struct measurement session_account(struct session *session)
{
    const struct sandbox *sandbox = session->seat.sandbox;
    struct measurement now = sandbox_measure(sandbox);
    int64_t on_disk = sandbox_has_cgroup(sandbox) ? disk_used_bytes(sandbox_root_fd(sandbox)) : 0;
    int64_t change = 0;
    {
        LOCK(&session->lock);
        session->uploaded = MIN(session->uploaded, on_disk);
        change = SEAT_UNMEASURED_BYTES + now.memory_bytes + session->uploaded - session->budgeted;
        session->budgeted += change;
    }
    budget_adjust(&memory_budget, change);
    return now;
}

int session_account_upload(struct session *session, int64_t bytes, struct error *err)
{
    if (!overhead_try_take_beside(bytes))
        return refuse(
            err, ERROR_BUSY,
            "A session's files are kept in memory, and the service has none to spare now. "
            "End a session, or try again shortly.");
    LOCK(&session->lock);
    session->budgeted += bytes;
    session->uploaded += bytes;
    return 0;
}
