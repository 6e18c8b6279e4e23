/* Finding and listing sessions, running, paused or ended. */
#include "sessions/sessions.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "sessions/claims.h"
#include "sessions/create.h"
#include "sessions/lifecycle.h"
#include "sessions/registry.h"
#include "sessions/retry.h"
#include "store/store.h"

/* A paused session goes into the registry, so that all requests about it share one object. Returns
 * 1 if it was there already. */
static int read_session(const char *id, struct session **session, struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    LOCK(&lock);
    if ((*session = registry_find_session(id)))
        return 1;
    int r = session_read(id, session, err);
    if (r < 0 || !*session)
        return r;
    if ((*session)->lease)
        return refuse_elsewhere(err);
    if ((*session)->is_paused)
        registry_add_paused(*session);
    return 0;
}

static bool has_run_out(struct session *session)
{
    int64_t ends_at = session_info(session).ends_at;
    return ends_at && ends_at <= wall_us();
}

static int refuse_unknown(const char *id, struct error *err)
{
    return refuse(err, ERROR_NOT_FOUND, "There is no session \"%.100s\".", id);
}

static int find(const char *id, struct session **ret, struct error *err)
{
    auto_session struct session *session = registry_find_session(id);
    int r = session ? 1 : read_session(id, &session, err);
    if (r > 0)
        r = session_refresh(session, err);
    if (r < 0 || !session)
        return r < 0 ? r : refuse_unknown(id, err);
    /* The reaper does not watch paused sessions, and the cleaner seldom looks at them. */
    if (has_run_out(session) && (r = session_delete(session, "its lifetime ran out", err)) < 0)
        return r;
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

/* Returns a new handle if the session's object is ahead of its record, or else NULL. */
static struct session *find_own(const char *id)
{
    auto_session struct session *session = registry_find_session(id);
    return session && (session->is_claimed || !store_is_shared()) ? TAKE(session) : NULL;
}

int sessions_look_at(const char *id, struct session **ret, struct error *err)
{
    struct session *session = find_own(id);
    int r = session ? 0 : session_read(id, &session, err);
    if (r < 0)
        return r;
    *ret = session;
    return session && !session_has_ended(session) && !has_run_out(session);
}

int sessions_look_at_any(const char *id, struct session **ret, struct error *err)
{
    int r = sessions_look_at(id, ret, err);
    if (r < 0)
        return r;
    return *ret ? 0 : refuse_unknown(id, err);
}

static json_t *view_of_record(const struct session_record *record)
{
    auto_session struct session *session = session_of_record(record);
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
        auto_session struct session *session = find_own(id);
        if (session)
            (void)json_array_set_new(items, i, session_view(session));
    }
    return r;
}

struct gathering {
    json_t *running_ids;
    struct session_list *list;
};

static void gather_stored(void *context, const struct session_record *record)
{
    struct gathering *gathering = context;
    if (!json_object_get(gathering->running_ids, record->id))
        session_list_add(gathering->list, session_of_record(record));
}

int sessions_list_expiring(const struct caller *caller, struct session_list *ret, struct error *err)
{
    auto_sessions struct session_list live = registry_list_sessions();
    json_auto_t *running_ids = json_object();
    *ret = (struct session_list){0};
    for (size_t i = 0; i < live.count; i++) {
        struct session *session = live.items[i];
        (void)json_object_set_new(running_ids, session->id, json_true());
        if (caller_may_see(caller, session->caller.owner) && session_info(session).expires_at)
            session_list_add(ret, session_retain(session));
    }
    return store_sessions_find_expiring(caller->role == ROLE_ADMIN ? NULL : caller->owner,
                                        gather_stored, &(struct gathering){running_ids, ret}, err);
}

int sessions_list_expiring_ids(struct strings *ids, struct error *err)
{
    auto_sessions struct session_list live = registry_list_sessions();
    for (size_t i = 0; i < live.count; i++)
        if (session_info(live.items[i]).expires_at)
            strings_add(ids, live.items[i]->id);
    return store_sessions_find_expiring_ids(ids, err);
}

static int create_for(struct retry *retry, const struct session_request *request,
                      struct session_options options, struct session **ret, struct error *err)
{
    options.made_by = &retry->request;
    int r = retry->made.count
                ? 0
                : retry_unless_overtaken(retry, sessions_create(request, &options, ret, err), err);
    return r < 0 || !retry->made.count ? r : sessions_look_at_any(retry->made.items[0], ret, err);
}

int sessions_create_once(const struct session_request *request, const char *key, json_t *body,
                         struct session **ret, struct error *err)
{
    json_auto_t *asked = body ? json_incref(body) : json_object();
    auto_retry struct retry retry = {0};
    int r = retry_begin(&retry, request->caller.owner, key, "", asked, err);
    retry.request.may_hold_secrets = json_member(asked, "env");
    return r < 0 ? r : create_for(&retry, request, (struct session_options){0}, ret, err);
}

int sessions_create_unless_live(const struct session_request *request,
                                const struct session_options *options, const char *key,
                                struct session **ret, struct error *err)
{
    /* No header has a line break, which keeps these keys apart from all others. */
    auto_free char *own_key = xformat("while live\n%s", key);
    json_auto_t *asked = json_object();
    auto_retry struct retry retry = {0};
    auto_session struct session *first = NULL;
    int r = retry_begin(&retry, request->caller.owner, own_key, "", asked, err);
    if (r >= 0 && retry.made.count &&
        (r = sessions_look_at(retry.made.items[0], &first, err)) == 0) {
        r = store_keyed_results_forget(retry.made.items[0], err);
        strings_free(&retry.made);
    }
    return r < 0 ? r : create_for(&retry, request, *options, ret, err);
}
