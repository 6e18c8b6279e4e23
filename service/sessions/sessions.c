/* Finding and listing sessions, live or ended. */
#include "sessions/sessions.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "sessions/registry.h"
#include "store/sessions.h"

static struct session *session_of_record(const struct session_record *record)
{
    struct session *session = session_new();
    (void)snprintf(session->id, sizeof session->id, "%s", record->id);
    (void)snprintf(session->caller.owner, sizeof session->caller.owner, "%s", record->owner);
    session->settings = json_incref(record->settings);
    session->limits = config.session_limits;
    session->last_used = record->last_used_at;
    session->ended = record->ended_at;
    /* No reason is on record if the disk was full when it ended. */
    session->end_reason = xstrdup(record->end_reason ? record->end_reason : "it was ended");
    return session;
}

static void keep_record(void *session, const struct session_record *record)
{
    *(struct session **)session = session_of_record(record);
}

static int refuse_unknown(const char *id, struct error *err)
{
    return refuse(err, ERROR_NOT_FOUND, "There is no session \"%.100s\".", id);
}

int sessions_find(const struct caller *caller, const char *id, struct session **ret,
                  struct error *err)
{
    auto_session struct session *session = registry_find_session(id);
    int r = session ? 0 : store_sessions_find(id, keep_record, &session, err);
    if (r < 0)
        return r;
    if (!session || !caller_may_see(caller, session->caller.owner))
        return refuse_unknown(id, err);
    *ret = TAKE(session);
    return 0;
}

int sessions_find_live(const char *id, struct session **ret, struct error *err)
{
    struct session *session = registry_find_session(id);
    if (!session)
        return refuse_unknown(id, err);
    *ret = session;
    return 0;
}

static json_t *view_of_record(const struct session_record *record)
{
    auto_session struct session *session = session_of_record(record);
    return session_view(session);
}

int sessions_list(const struct caller *caller, struct page page, json_t **ret, struct error *err)
{
    const char *owner = caller->role == ROLE_ADMIN ? NULL : caller->owner;
    int r = store_sessions_list(owner, &page, view_of_record, ret, err);
    json_t *items = r < 0 ? NULL : json_object_get(*ret, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *id = json_text_member(json_array_get(items, i), "id");
        auto_session struct session *session = registry_find_session(id);
        if (session)
            (void)json_array_set_new(items, i, session_view(session));
    }
    return r;
}

struct session_list sessions_list_live(const struct caller *caller)
{
    struct session_list live = registry_list_sessions(), visible = {live.items};
    for (size_t i = 0; i < live.count; i++) {
        if (caller_may_see(caller, live.items[i]->caller.owner))
            visible.items[visible.count++] = live.items[i];
        else
            session_release(live.items[i]);
    }
    return visible;
}
