#include "sessions/record.h"

#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "keys/keys.h"
#include "sessions/registry.h"

static const char *const on_expiry_names[] = {"end", "suspend", "suspend_files", NULL};

static json_t *describe_lifetime_locked(const struct session *session)
{
    const struct lifetime *lifetime = &session->lifetime;
    if (!lifetime->ms)
        return json_null();
    return json_pack(
        "{s:I, s:I, s:I, s:s, s:s, s:b}", "ms", (json_int_t)lifetime->ms, "renewed_ms",
        (json_int_t)lifetime->renewed_ms, "retention_ms", (json_int_t)lifetime->retention_ms,
        "on_expiry", on_expiry_names[lifetime->on_expiry], "on_this_expiry",
        on_expiry_names[session->expiry.then], "resumes_on_use", lifetime->resumes_on_use);
}

/* The record has the time at which the session ends, which is after any retention. */
static void read_lifetime(struct session *session, const json_t *stored)
{
    if (!stored)
        return;
    session->lifetime = (struct lifetime){
        .ms = json_integer_value(json_object_get(stored, "ms")),
        .renewed_ms = json_integer_value(json_object_get(stored, "renewed_ms")),
        .retention_ms = json_integer_value(json_object_get(stored, "retention_ms")),
        .on_expiry = name_index(on_expiry_names, json_text_member(stored, "on_expiry")),
        .resumes_on_use = json_is_true(json_object_get(stored, "resumes_on_use")),
    };
    session->expiry.then = name_index(on_expiry_names, json_text_member(stored, "on_this_expiry"));
    if (session->expiry.then != ON_EXPIRY_END)
        session->expiry.at -= session->lifetime.retention_ms * 1000;
}

json_t *session_describe_checkpoint(struct session *session, struct checkpoint *checkpoint)
{
    checkpoint->expires_at = session_info(session).ends_at;
    LOCK(&session->lock);
    json_t *definition =
        json_pack("{s:O?, s:s, s:b, s:s?}", "request", session->request, "secret", session->secret,
                  "marks_values", session->marks_values, "template", session->template);
    (void)json_object_set_new(definition, "ports",
                              json_pack("{s:b, s:s}", "needs_token", session->ports.needs_token,
                                        "host", session->ports.host));
    (void)json_object_set_new(definition, "starts_in_workspace",
                              json_boolean(session->starts_in_workspace));
    (void)json_object_set_new(definition, "lifetime", describe_lifetime_locked(session));
    (void)json_object_set_new(definition, "taken_pids", json_copy(session->taken_pids));
    checkpoint->session_id = session->id;
    checkpoint->owner = session->caller.owner;
    checkpoint->definition = definition;
    checkpoint->saved_at = wall_us();
    checkpoint->last_used_at = session->last_used;
    checkpoint->lease = session->lease;
    checkpoint->max_running = registry_max_running(&session->caller);
    return definition;
}

/* The operator may have lowered a ceiling since they were stored. */
static struct limits limits_within_ceilings(const json_t *stored)
{
    struct limits limits = config.session_limits;
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        int64_t value = json_integer_value(json_object_get(stored, limit_names[limit]));
        if (value)
            limits.of[limit] = MIN(value, config.max_limits.of[limit]);
    }
    return limits;
}

static struct port_policy port_policy_of(const json_t *stored)
{
    struct port_policy policy = {json_is_true(json_object_get(stored, "needs_token"))};
    (void)snprintf(policy.host, sizeof policy.host, "%s",
                   json_bytes(json_object_get(stored, "host")).data);
    return policy;
}

struct session *session_of_record(const struct session_record *record)
{
    const json_t *definition = record->definition;
    struct session *session = session_new();
    (void)snprintf(session->id, sizeof session->id, "%s", record->id);
    (void)snprintf(session->caller.owner, sizeof session->caller.owner, "%s", record->owner);
    session->settings = json_incref(record->settings);
    session->limits = limits_within_ceilings(json_object_get(record->settings, "limits"));
    session->last_used = record->last_used_at;
    session->lease = record->lease;
    free(session->node);
    session->node = record->node ? xstrdup(record->node) : NULL;
    if (record->end_reason || (!record->has_checkpoint && !record->lease)) {
        session->ended = record->ended_at;
        /* No reason is on record if the disk was full when it ended. */
        session->end_reason = xstrdup(record->end_reason ? record->end_reason : "it was ended");
        return session;
    }

    session->has_checkpoint = record->has_checkpoint;
    session->is_paused = !record->lease || record->paused_at;
    session->is_busy_elsewhere = record->has_jobs;
    session->paused_at = record->paused_at;
    session->pause_reason = record->pause_reason ? xstrdup(record->pause_reason) : NULL;
    if (record->expires_at)
        session->expiry.at = now_us() + record->expires_at - wall_us();
    if (!definition)
        return session;
    (void)keys_find_owner(record->owner, &session->caller, NULL);
    (void)parse_timestamp(json_text_member(record->settings, "created_at"), &session->created_at);
    (void)snprintf(session->secret, sizeof session->secret, "%s",
                   json_text_member(definition, "secret"));
    session->marks_values = json_is_true(json_object_get(definition, "marks_values"));
    session->starts_in_workspace = json_is_true(json_object_get(definition, "starts_in_workspace"));
    const char *template = json_text_member(definition, "template");
    session->template = template ? xstrdup(template) : NULL;
    session->ports = port_policy_of(json_object_get(definition, "ports"));
    read_lifetime(session, json_member(definition, "lifetime"));
    (void)json_array_extend(session->taken_pids, json_object_get(definition, "taken_pids"));
    session->request = json_incref(json_object_get(definition, "request"));
    session->idle_timeout_ms =
        json_integer_value(json_object_get(record->settings, "idle_timeout_ms"));
    session->on_idle = name_index(on_idle_names, json_text_member(record->settings, "on_idle"));
    return session;
}

/* Others borrow from the members that stay equal. */
void session_adopt_settings_locked(struct session *session, const struct session *donor)
{
    const char *name;
    json_t *value;
    json_object_foreach(donor->settings, name, value)
    {
        bool is_fixed = !strcmp(name, "created_at") || !strcmp(name, "metadata");
        if (!is_fixed && !json_equal(value, json_object_get(session->settings, name)))
            (void)json_object_set(session->settings, name, value);
    }
}

void session_adopt_record(struct session *session, struct session *stored)
{
    {
        LOCK(&session->lock);
        if (session->end_reason)
            return;
        session_adopt_settings_locked(session, stored);
        SWAP(session, stored, last_used);
        SWAP(session, stored, node);
        if (!stored->end_reason) {
            SWAP(session, stored, request);
            SWAP(session, stored, lifetime);
            SWAP(session, stored, expiry);
            SWAP(session, stored, taken_pids);
            SWAP(session, stored, paused_at);
            SWAP(session, stored, pause_reason);
            return;
        }
        SWAP(session, stored, ended);
        SWAP(session, stored, end_reason);
        (void)pthread_cond_broadcast(&session->changed);
    }
    registry_remove_session(session);
}
