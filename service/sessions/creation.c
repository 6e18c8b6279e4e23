/* From a session request to a live session. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "environments/environments.h"
#include "runtimes/preloads.h"
#include "runtimes/python_site.h"
#include "sandbox/layout.h"
#include "sessions/context.h"
#include "sessions/registry.h"
#include "sessions/warden.h"
#include "store/sessions.h"

enum { FIRST_BUDGET_BYTES = 8 * MIB };

static json_t *describe_settings(const struct session_request *settings,
                                 const struct session *session)
{
    return json_pack(
        "{s:o, s:o, s:o, s:I, s:o}", "environment", json_of_text(settings->environment), "limits",
        json_of_limits(&session->limits), "metadata",
        settings->metadata ? json_incref(settings->metadata) : json_object(), "idle_timeout_ms",
        (json_int_t)session->idle_timeout_ms, "created_at", json_of_time(wall_us()));
}

/* From the largest template, since what a session will import is not known. */
static int open_sandbox(struct session *session, const struct session_request *settings,
                        struct error *err)
{
    int r = settings->environment
                ? environments_acquire(settings->environment, &session->environment, err)
                : 0;
    if (r >= 0)
        r = session_account_upload(session, FIRST_BUDGET_BYTES, err);
    if (r < 0)
        return r;
    struct python_site *site = session_site(session);
    python_site_add_variables(site, &session->env);
    variables_put_all(&session->env, &settings->env);
    r = python_site_take_seat(site, preload_allowed_by(&settings->env), NULL, 0, &session->limits,
                              &session->seat, err);
    seat_close_streams(&session->seat); /* each call has its own */
    return r < 0 ? r : sandbox_keep_others(session->seat.sandbox, err);
}

static int publish(struct session *session, struct error *err)
{
    int r = registry_add_session(session, err);
    if (r < 0)
        return r;
    r = store_sessions_add(session->id, session->caller.owner, session->settings, err);
    if (r < 0)
        registry_remove_session(session);
    else
        warden_wake();
    return r;
}

int sessions_create(const struct session_request *request, const struct session_options *options,
                    struct session **ret, struct error *err)
{
    static const struct session_options native;
    options = options ? options : &native;
    auto_session struct session *session = session_new();
    session->limits = request->limits;
    session->idle_timeout_ms = request->idle_timeout_ms;
    int r = registry_check_room(&request->caller, err);
    if (r >= 0)
        r = open_sandbox(session, request, err);
    if (r < 0)
        return r;

    new_id("ses", session->id);
    random_hex(session->secret, sizeof session->secret - 1);
    session->caller = request->caller;
    session->settings = describe_settings(request, session);
    session->marks_values = options->marks_values;
    session->used_at = now_us();
    session->expires_at = options->lifetime_ms ? deadline_in_ms(options->lifetime_ms) : NEVER;
    session->contexts = context_new(session, language_default(),
                                    options->directory ? options->directory : SANDBOX_WORKSPACE);
    r = publish(session, err);
    if (r >= 0)
        *ret = TAKE(session);
    return r;
}
