/* A session as an object: its references, its members and its view. */
#include "sessions/session.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "environments/environments.h"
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
    for (struct context *context = session->contexts, *next; context; context = next) {
        next = context->next;
        context_free(context);
    }
    ready_sandbox_destroy(&session->ready);
    environment_release(session->environment);
    budget_give(&memory_budget, session->counted_bytes);
    budget_give(&descriptor_budget, session->descriptors);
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
        .uplink = session->ready.uplink,
        .memory_need = session->limits.of[LIMIT_MEMORY_MB] * MIB,
    };
}

const char *session_id(const struct session *session)
{
    return session->id;
}

const char *session_secret(const struct session *session)
{
    return session->secret;
}

const struct limits *session_limits(const struct session *session)
{
    return &session->limits;
}

void session_get_network(struct session *session, struct network_access *ret)
{
    uplink_get_access(session->ready.uplink, ret);
}

int session_set_network(struct session *session, struct network_access *access, struct error *err)
{
    int r = network_access_grant(access, session->caller.owner, err);
    if (r < 0)
        return r;
    uplink_set_access(session->ready.uplink, access);
    LOCK(&session->lock);
    (void)json_object_set_new(session->settings, "network", json_of_network_access(access));
    return 0;
}

static int64_t expiry_locked(const struct session *session)
{
    bool expires = !session->end_reason && session->expires_at != NEVER;
    return expires ? wall_us() + session->expires_at - now_us() : 0;
}

struct session_info session_info(struct session *session)
{
    LOCK(&session->lock);
    return (struct session_info){session->created_at, expiry_locked(session),
                                 json_member(session->settings, "metadata")};
}

json_t *session_view(struct session *session)
{
    LOCK(&session->lock);
    const char *status = session->end_reason ? "ended" : session->activities ? "busy" : "ready";
    json_t *view = json_pack("{s:s, s:s}", "id", session->id, "status", status);
    (void)json_object_update(view, session->settings);
    (void)json_object_update_new(view, json_pack("{s:o, s:o, s:o, s:o}", "last_used_at",
                                                 json_of_time(session->last_used), "expires_at",
                                                 json_of_time(expiry_locked(session)), "ended_at",
                                                 json_of_time(session->ended), "end_reason",
                                                 json_of_text(session->end_reason)));
    return view;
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
