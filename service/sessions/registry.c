#include "sessions/registry.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/metrics.h"
#include "store/session_claims.h"
#include "store/store.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct session *sessions; /* newest first */
static _Atomic int64_t places;
static void (*_Atomic watcher)(void);

static int64_t read_count(__attribute__((unused)) int series)
{
    return places;
}

METRIC(open_sessions, .name = "cordon_sessions",
       .help = "Sessions that have not ended and are not paused.", .type = METRIC_GAUGE,
       .read = read_count);

int64_t registry_count(void)
{
    return places;
}

static int64_t count_locked(const char *owner)
{
    int64_t own = 0;
    for (const struct session *session = sessions; session; session = session->next)
        own += session->has_place && !strcmp(session->caller.owner, owner);
    return own;
}

int64_t registry_count_of(const char *owner)
{
    LOCK(&lock);
    return count_locked(owner);
}

void registry_watch(void (*on_change)(void))
{
    watcher = on_change;
}

void registry_announce_change(void)
{
    void (*on_change)(void) = watcher;
    if (on_change)
        on_change();
}

int64_t registry_max_running(const struct caller *caller)
{
    return caller->role == ROLE_ADMIN ? 0 : config.max_sessions_per_key;
}

static int check_room_locked(const struct caller *caller, size_t count, struct error *err)
{
    const char *has = count > 1 ? "would pass" : "has";
    if (places + (int64_t)count > config.max_sessions)
        return refuse(err, ERROR_BUSY,
                      "The service %s its most of %" PRId64
                      " sessions (--max-sessions). Pause one, "
                      "end one with DELETE /sessions/{id}, or try again later.",
                      has, config.max_sessions);
    int64_t max_running = registry_max_running(caller);
    if (max_running && count_locked(caller->owner) + (int64_t)count > max_running)
        return refuse_past_sessions_per_key(count, err);
    return 0;
}

static int check_other_replicas(const struct caller *caller, size_t count, struct error *err)
{
    int64_t max_running = store_is_shared() ? registry_max_running(caller) : 0;
    return max_running ? store_sessions_check_running(caller->owner, count, max_running, err) : 0;
}

int registry_check_room(const struct caller *caller, size_t count, struct error *err)
{
    int r = check_other_replicas(caller, count, err);
    LOCK(&lock);
    return r < 0 ? r : check_room_locked(caller, count, err);
}

static void set_place_locked(struct session *session, bool has_place)
{
    places += has_place - session->has_place;
    session->has_place = has_place;
}

static void link_locked(struct session *session)
{
    session->next = sessions;
    sessions = session_retain(session);
    registry_announce_change();
}

int registry_add_sessions(struct session *const *added, size_t count, struct error *err)
{
    LOCK(&lock);
    int r = check_room_locked(&added[0]->caller, count, err);
    for (size_t i = 0; r >= 0 && i < count; i++) {
        set_place_locked(added[i], true);
        link_locked(added[i]);
    }
    return r;
}

void registry_add_paused(struct session *session)
{
    LOCK(&lock);
    link_locked(session);
}

/* The link holds NULL if the session is not there. */
static struct session **link_to(const struct session *session)
{
    struct session **link = &sessions;
    while (*link && *link != session)
        link = &(*link)->next;
    return link;
}

int registry_take_place(struct session *session, struct error *err)
{
    int r = check_other_replicas(&session->caller, 1, err);
    LOCK(&lock);
    if (r >= 0)
        r = check_room_locked(&session->caller, 1, err);
    if (r >= 0 && *link_to(session)) /* It may have ended meanwhile. */
        set_place_locked(session, true);
    return r;
}

void registry_give_up_place(struct session *session)
{
    LOCK(&lock);
    set_place_locked(session, false);
}

bool registry_forget_unused(void)
{
    LOCK(&lock);
    for (struct session **link = &sessions, *session; (session = *link);) {
        /* A new handle can only come from the registry, or from another handle. */
        if (session->has_place || session->references > 1 || session->lease) {
            link = &session->next;
        } else {
            *link = session->next;
            session_release(session);
        }
    }
    return sessions;
}

static bool unlink_session(struct session *session)
{
    LOCK(&lock);
    struct session **link = link_to(session);
    if (!*link)
        return false;
    *link = session->next;
    set_place_locked(session, false);
    return true;
}

void registry_remove_session(struct session *session)
{
    if (unlink_session(session))
        session_release(session);
}

struct session *registry_find_session(const char *id)
{
    LOCK(&lock);
    for (struct session *session = sessions; session; session = session->next)
        if (!strcmp(session->id, id))
            return session_retain(session);
    return NULL;
}

struct session_list registry_list_sessions(void)
{
    LOCK(&lock);
    struct session_list list = {xcalloc((size_t)places, sizeof(struct session *))};
    for (struct session *session = sessions; session; session = session->next)
        if (session->has_place)
            list.items[list.count++] = session_retain(session);
    return list;
}

struct session_list registry_list_claimed(void)
{
    LOCK(&lock);
    struct session_list list = {0};
    for (struct session *session = sessions; session; session = session->next)
        if (session->lease)
            session_list_add(&list, session_retain(session));
    return list;
}

void session_list_add(struct session_list *list, struct session *session)
{
    /* The array doubles whenever the count reaches a power of two. */
    if (!(list->count & (list->count - 1)))
        list->items = xrealloc(list->items, 2 * list->count + 1, sizeof(struct session *));
    list->items[list->count++] = session;
}

void session_list_free(struct session_list *list)
{
    while (list->count)
        session_release(list->items[--list->count]);
    free(TAKE(list->items));
}
