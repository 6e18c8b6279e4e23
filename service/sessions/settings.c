/* The settings that can change after a session was created. */
#include "base/cleanup.h"
#include "base/json.h"
#include "sessions/claims.h"
#include "sessions/create.h"
#include "sessions/registry.h"
#include "sessions/use.h"

int session_set_lifetime(struct session *session, int64_t ms, bool files_only, struct error *err)
{
    int r = files_only ? session_use_without_variables(session, err)
                       : session_use(session, ACTIVITY_FILES, err);
    if (r < 0)
        return r;
    {
        LOCK(&session->lock);
        session_start_lifetime_locked(session, ms);
    }
    registry_announce_change();
    r = session_store_settings(session, err);
    session_end_activity(session, ACTIVITY_FILES);
    return r;
}

int session_set_retention(struct session *session, int64_t ms, struct error *err)
{
    CHANGE_SESSION(session, r, err);
    if (r < 0)
        return r;
    {
        LOCK(&session->lock);
        session->lifetime.retention_ms = ms;
    }
    return session_store_settings_locked(session, err);
}

void session_get_network(struct session *session, struct network_access *ret)
{
    LOCK(&session->lock);
    const json_t *shown = json_object_get(session->settings, "network");
    const json_t *allow = json_object_get(shown, "allow");
    const json_t *asked = json_object_get(session->request, "network");
    *ret = (struct network_access){
        .ask = json_is_true(asked)    ? NETWORK_ALL
               : json_is_false(asked) ? NETWORK_OFF
                                      : NETWORK_LISTED,
        .packages = json_is_true(json_object_get(shown, "packages")),
    };
    for (size_t i = 0; i < json_array_size(allow); i++)
        strings_add(&ret->allow, json_string_value(json_array_get(allow, i)));
}

/* The session's secrets are among what is replaced, or they would bring their hosts back when it is
 * resumed or forked. */
static void note_network(struct session *session, const struct network_access *access)
{
    LOCK(&session->lock);
    (void)json_object_set_new(session->settings, "network", json_of_network_access(access));
    (void)json_object_set_new(session->settings, "secrets", json_of_strings(&access->secrets));
    /* Its forks share the request, so it is replaced and not changed. */
    json_auto_t *earlier = session->request;
    session->request = json_copy(earlier);
    json_decref(TAKE(session->reduced_request));
    (void)json_object_set_new(session->request, "network", network_field_of(access));
    (void)json_object_set_new(session->request, "secrets", json_of_strings(&access->secrets));
}

int session_set_network(struct session *session, struct network_access *access, struct error *err)
{
    USE_SESSION_FILES(session, r, err);
    if (r >= 0)
        r = network_access_grant(access, session->caller.owner, err);
    if (r < 0)
        return r;
    uplink_set_access(session->ready.uplink, access);
    note_network(session, access);
    return session_store_settings(session, err);
}
