/* Finding and listing sessions, running, paused or ended. */
#include "sessions/sessions.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "sessions/create.h"
#include "sessions/lifecycle.h"
#include "sessions/registry.h"
#include "sessions/retry.h"

static void keep_record(void *session, const struct session_record *record)
{
    /* If this is damaged, the session can still be seen and deleted, and resuming it says why not.
     */
    struct error ignored;
    auto_image struct image image = {0};
    json_auto_t *definition = NULL;
    if (record->has_checkpoint)
        (void)store_checkpoint_open(record->id, &image, &definition, &(int64_t){0}, &ignored);
    *(struct session **)session = session_of_record(record, definition);
}

/* A paused session goes into the registry, so that all requests about it share one object. */
static int read_session(const char *id, struct session **ret, struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    LOCK(&lock);
    if ((*ret = registry_find_session(id)))
        return 0;
    int r = store_sessions_find(id, keep_record, (void *)ret, err);
    if (*ret && (*ret)->is_paused)
        registry_add_paused(*ret);
    return r;
}

static int refuse_unknown(const char *id, struct error *err)
{
    return refuse(err, ERROR_NOT_FOUND, "There is no session \"%.100s\".", id);
}

static int find(const char *id, struct session **ret, struct error *err)
{
    auto_session struct session *session = registry_find_session(id);
    int r = session ? 0 : read_session(id, &session, err);
    if (r < 0 || !session)
        return r < 0 ? r : refuse_unknown(id, err);
    /* The reaper does not watch paused sessions, and the cleaner seldom looks at them. */
    int64_t ends_at = session_info(session).ends_at;
    if (ends_at && ends_at <= wall_us())
        (void)session_end(session, "its lifetime ran out");
    *ret = TAKE(session);
    return 0;
}

int sessions_find(const struct caller *caller, const char *id, struct session **ret,
                  struct error *err)
{
    auto_session struct session *session = NULL;
    int r = find(id, &session, err);
    if (r < 0)
        return r;
    if (!caller_may_see(caller, session->caller.owner))
        return refuse_unknown(id, err);
    *ret = TAKE(session);
    return 0;
}

int sessions_find_live(const char *id, struct session **ret, struct error *err)
{
    auto_session struct session *session = NULL;
    int r = find(id, &session, err);
    if (r < 0)
        return r;
    if (session_has_ended(session))
        return refuse_unknown(id, err);
    *ret = TAKE(session);
    return 0;
}

static json_t *view_of_record(const struct session_record *record)
{
    auto_session struct session *session = session_of_record(record, NULL);
    return session_view(session);
}

int sessions_list(const struct caller *caller, const char *short_id, struct page page, json_t **ret,
                  struct error *err)
{
    const char *owner = caller->role == ROLE_ADMIN ? NULL : caller->owner;
    int r = store_sessions_list(owner, short_id, &page, view_of_record, ret, err);
    json_t *items = r < 0 ? NULL : json_object_get(*ret, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        const char *id = json_text_member(json_array_get(items, i), "id");
        auto_session struct session *session = registry_find_session(id);
        if (session)
            (void)json_array_set_new(items, i, session_view(session));
    }
    return r;
}

struct gathering {
    json_t *running_ids;
    struct buffer handles;
};

static void gather_paused(void *context, const struct session_record *record)
{
    struct gathering *gathering = context;
    if (json_object_get(gathering->running_ids, record->id))
        return;
    struct session *session = NULL;
    keep_record((void *)&session, record);
    buffer_add(&gathering->handles, (void *)&session, sizeof(struct session *));
}

int sessions_list_expiring(const struct caller *caller, struct session_list *ret, struct error *err)
{
    auto_sessions struct session_list live = registry_list_sessions();
    json_auto_t *running_ids = json_object();
    struct gathering gathering = {running_ids};
    for (size_t i = 0; i < live.count; i++) {
        struct session *session = live.items[i];
        (void)json_object_set_new(running_ids, session->id, json_true());
        if (!caller_may_see(caller, session->caller.owner) || !session_info(session).expires_at)
            continue;
        (void)session_retain(session);
        buffer_add(&gathering.handles, (void *)&session, sizeof(struct session *));
    }
    int r = store_sessions_find_expiring(caller->role == ROLE_ADMIN ? NULL : caller->owner,
                                         gather_paused, &gathering, err);
    *ret = (struct session_list){(struct session **)(void *)gathering.handles.data,
                                 gathering.handles.size / sizeof(struct session *)};
    return r;
}

int sessions_create_once(const struct session_request *request, const char *key, json_t *body,
                         struct session **ret, struct error *err)
{
    json_auto_t *asked = body ? json_incref(body) : json_object();
    auto_retry struct retry retry = {0};
    int r = retry_begin(&retry, request->caller.owner, key, "", asked, err);
    if (r < 0)
        return r;
    if (retry.made.count)
        return sessions_find(&request->caller, retry.made.items[0], ret, err);
    retry.request.may_hold_secrets = json_member(asked, "env");
    return sessions_create(request, &(struct session_options){.made_by = &retry.request}, ret, err);
}
