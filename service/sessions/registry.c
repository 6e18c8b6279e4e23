#include "sessions/registry.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/metrics.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct session *sessions; /* newest first */
static _Atomic int64_t count;

static int64_t read_count(__attribute__((unused)) int series)
{
    return count;
}

METRIC(open_sessions, .name = "cordon_sessions", .help = "Sessions that have not ended.",
       .type = METRIC_GAUGE, .read = read_count);

static int64_t count_locked(const char *owner)
{
    int64_t own = 0;
    for (const struct session *session = sessions; session; session = session->next)
        own += !strcmp(session->caller.owner, owner);
    return own;
}

int64_t registry_count_of(const char *owner)
{
    LOCK(&lock);
    return count_locked(owner);
}

static int check_room_locked(const struct caller *caller, struct error *err)
{
    if (count >= config.max_sessions)
        return refuse(err, ERROR_BUSY,
                      "The service has its most of %" PRId64 " sessions (--max-sessions). End one "
                      "with DELETE /sessions/{id}, or try again later.",
                      config.max_sessions);
    if (caller->role != ROLE_ADMIN && count_locked(caller->owner) >= config.max_sessions_per_key)
        return refuse(err, ERROR_BUSY,
                      "This key has its most of %" PRId64 " sessions (--max-sessions-per-key). End "
                      "one with DELETE /sessions/{id}.",
                      config.max_sessions_per_key);
    return 0;
}

int registry_check_room(const struct caller *caller, struct error *err)
{
    LOCK(&lock);
    return check_room_locked(caller, err);
}

int registry_add_session(struct session *session, struct error *err)
{
    LOCK(&lock);
    int r = check_room_locked(&session->caller, err);
    if (r < 0)
        return r;
    session->next = sessions;
    sessions = session_retain(session);
    count++;
    return 0;
}

static bool unlink_session(const struct session *session)
{
    LOCK(&lock);
    struct session **link = &sessions;
    while (*link && *link != session)
        link = &(*link)->next;
    if (!*link)
        return false;
    *link = session->next;
    count--;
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
    struct session_list list = {xcalloc((size_t)count, sizeof(struct session *))};
    for (struct session *session = sessions; session; session = session->next)
        list.items[list.count++] = session_retain(session);
    return list;
}

void session_list_free(struct session_list *list)
{
    while (list->count)
        session_release(list->items[--list->count]);
    free(TAKE(list->items));
}
