/* A session as an object: its references, its members and its view. */
#include "sessions/session.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "environments/environments.h"
#include "sessions/context.h"

struct session *session_new(void)
{
    struct session *session = NEW(struct session);
    session->references = 1;
    session->used_at = now_us();
    session->expiry.at = NEVER;
    session->taken_pids = json_array();
    random_hex(session->secret, sizeof session->secret - 1);
    session->node = config.node ? xstrdup(config.node) : NULL;
    (void)pthread_mutex_init(&session->row_lock, NULL);
    (void)pthread_mutex_init(&session->lock, NULL);
    (void)pthread_cond_init(&session->changed, NULL);
    TAILQ_INIT(&session->turns);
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
    for (struct context *context = session->contexts, *next; context; context = next) {
        next = context->next;
        context_free(context);
    }
    ready_sandbox_destroy(&session->ready);
    environment_release(session->environment);
    budget_give(&memory_budget, session->counted_bytes);
    budget_give(&descriptor_budget, session->descriptors);
    strings_free(&session->env);
    strings_free(&session->stored_languages);
    json_decref(session->settings);
    json_decref(session->request);
    json_decref(session->reduced_request);
    json_decref(session->taken_pids);
    file_cache_free(&session->file_cache);
    buffer_free(&session->usage.samples);
    buffer_free(&session->notice);
    free(session->template);
    free(session->end_reason);
    free(session->pause_reason);
    free(session->node);
    (void)pthread_mutex_destroy(&session->row_lock);
    (void)pthread_cond_destroy(&session->changed);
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
        .uplink = session->ready.uplink,
        .memory_need = session->limits.of[LIMIT_MEMORY_MB] * MIB,
    };
}

const char *session_id(const struct session *session)
{
    return session->id;
}

const char *session_owner(const struct session *session)
{
    return session->caller.owner;
}

const char *session_secret(const struct session *session)
{
    return session->secret;
}

bool session_starts_in_workspace(const struct session *session)
{
    return session->starts_in_workspace;
}

const char *session_template(const struct session *session)
{
    return session->template;
}

const struct port_policy *session_port_policy(const struct session *session)
{
    return &session->ports;
}

const struct limits *session_limits(const struct session *session)
{
    return &session->limits;
}

void session_start_lifetime_locked(struct session *session, int64_t ms)
{
    session->expiry = (struct expiry){ms ? deadline_in_ms(ms) : NEVER, session->lifetime.on_expiry};
}

bool session_is_suspended_locked(const struct session *session)
{
    return session->expiry.then != ON_EXPIRY_END && session->expiry.at <= now_us();
}

static int64_t expiry_locked(const struct session *session)
{
    bool expires = !session->end_reason && session->expiry.at != NEVER;
    return expires ? wall_us() + session->expiry.at - now_us() : 0;
}

static int64_t end_locked(const struct session *session)
{
    int64_t expiry = expiry_locked(session);
    bool is_kept = expiry && session->expiry.then != ON_EXPIRY_END;
    return is_kept ? expiry + session->lifetime.retention_ms * 1000 : expiry;
}

struct session_info session_info(struct session *session)
{
    LOCK(&session->lock);
    bool is_suspended = session_is_suspended_locked(session);
    return (struct session_info){
        .created_at = session->created_at,
        .expires_at = expiry_locked(session),
        .ends_at = end_locked(session),
        .lifetime = session->lifetime,
        .is_suspended = is_suspended,
        .is_files_only = is_suspended && session->expiry.then == ON_EXPIRY_SUSPEND_FILES,
        .metadata = json_member(session->settings, "metadata"),
    };
}

bool session_has_ended(struct session *session)
{
    LOCK(&session->lock);
    return session->end_reason;
}

bool session_is_busy_locked(const struct session *session)
{
    for (int activity = 0; activity < ACTIVITY_COUNT; activity++)
        if (session->activities[activity])
            return true;
    return session->is_held || !TAILQ_EMPTY(&session->turns);
}

static const char *status_locked(const struct session *session)
{
    if (session->end_reason)
        return "ended";
    if (session->is_paused)
        return "paused";
    return session->is_busy_elsewhere || session_is_busy_locked(session) ? "busy" : "ready";
}

json_t *session_view(struct session *session)
{
    LOCK(&session->lock);
    /* A session of an earlier version has no on_idle among its settings. */
    json_t *view = json_pack("{s:s, s:s, s:o, s:s}", "id", session->id, "status",
                             status_locked(session), "owner", json_of_owner(session->caller.owner),
                             "on_idle", on_idle_names[ON_IDLE_END]);
    (void)json_object_update(view, session->settings);
    (void)json_object_set_new(view, "node", json_of_text(session->node));
    int64_t paused_at = session->end_reason ? 0 : session->paused_at;
    (void)json_object_update_new(view, json_pack("{s:o, s:o, s:o, s:o, s:o}", "last_used_at",
                                                 json_of_time(session->last_used), "expires_at",
                                                 json_of_time(end_locked(session)), "paused_at",
                                                 json_of_time(paused_at), "ended_at",
                                                 json_of_time(session->ended), "end_reason",
                                                 json_of_text(session->end_reason)));
    return view;
}

int session_open_disk(struct session *session, struct error *err)
{
    LOCK(&session->lock);
    return disk_open(&session->disk, session->ready.sandbox, err);
}

void session_note_checkpoint(struct session *session)
{
    LOCK(&session->lock);
    session->has_checkpoint = true;
}

void session_add_notice(struct session *session, const char *format, ...)
{
    enum { MAX_NOTICE_BYTES = 2000 };
    char text[MAX_NOTICE_BYTES];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    LOCK(&session->lock);
    struct buffer *notice = &session->notice;
    if (!*text || bytes_contain(buffer_bytes(notice), text))
        return;
    buffer_format(notice, notice->size ? " %s" : "%s", text);
    buffer_resize(notice, utf8_prefix(buffer_bytes(notice), MAX_NOTICE_BYTES).size);
}

void session_deliver_notice(struct session *session, struct outcome *outcome)
{
    LOCK(&session->lock);
    if (session->notice.size)
        outcome_warn(outcome, "state_lost", "%s", session->notice.data);
    buffer_free(&session->notice);
}

int session_take_process(struct session *session, struct process **ret, struct error *err)
{
    {
        LOCK(&session->lock);
        *ret = TAKE(session->ready.process);
    }
    return *ret ? 0 : process_prepare(session->ready.sandbox, PACE_URGENT, ret, err);
}

int session_reserve_descriptors(int64_t count, int64_t spare, struct error *err)
{
    if (!descriptors_try_take(count + spare))
        return refuse(err, ERROR_BUSY,
                      "The service may open only %" PRId64 " files, and has too few left for this. "
                      "End a session, or raise its limit (ulimit -n, or LimitNOFILE).",
                      descriptor_budget.capacity);
    budget_give(&descriptor_budget, spare);
    return 0;
}
