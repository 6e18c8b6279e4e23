/* A session's watchers are a group, which has one inotify instance and one thread. The thread
 * sleeps until there is an event, and frees the group when its last watcher or its sandbox is gone.
 * The group has no handle on the session, so it delays neither a pause nor the end. */
#include "sessions/watchers.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "sessions/use.h"

enum {
    MAX_WATCHERS = 32,
    DESCRIPTORS_OF_GROUP = 5, /* It keeps three, and opens two to list a directory. */
    /* A program causes this work and is not charged for it, so the thread rests for several times
     * as long as it has worked. */
    REST_FACTOR = 3,
    MAX_REST_US = 1000000,
};

struct watcher {
    struct watcher *next;
    char id[WATCHER_ID_SIZE];
    bool with_entries;
    struct directory_watch *watch;
};

struct group {
    char session_id[ID_SIZE];
    int control; /* This copy of the sandbox's control socket hangs up when that is killed. */
    int wake;

    /* `groups_lock` guards these two. */
    LIST_ENTRY(group) in_groups;
    int callers;

    pthread_mutex_t lock; /* It guards the rest. */
    pthread_cond_t changed;
    struct notifier notifier;
    struct watcher *watchers;
};

static pthread_mutex_t groups_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, group) groups;

static bool has_lost_sandbox(const struct group *group)
{
    return await_fd(group->control, POLLRDHUP, now_us()) == 0;
}

/* Handles the events that are waiting now. It needs the group's lock. */
static void read_events(struct group *group)
{
    _Alignas(struct inotify_event) char events[16384];
    int waiting = 0;
    (void)ioctl(group->notifier.fd, FIONREAD, &waiting);
    group->notifier.steps = 0;
    for (ssize_t got = 0;
         waiting > 0 && (got = read(group->notifier.fd, events, sizeof events)) > 0;
         waiting -= (int)got) {
        for (ssize_t at = 0; at < got;) {
            const struct inotify_event *event = (const void *)(events + at);
            for (struct watcher *one = group->watchers; one; one = one->next)
                directory_watch_handle(one->watch, event);
            at += (ssize_t)(sizeof *event + event->len);
        }
    }
    (void)pthread_cond_broadcast(&group->changed);
}

static void remove_watcher(struct group *group, struct watcher **link)
{
    struct watcher *watcher = *link;
    *link = watcher->next;
    directory_watch_free(watcher->watch);
    budget_give(&descriptor_budget, 1);
    free(watcher);
    (void)pthread_cond_broadcast(&group->changed);
}

/* The group's thread */

static void group_free(struct group *group)
{
    notifier_close(&group->notifier);
    close_fd(&group->control);
    close_fd(&group->wake);
    budget_give(&descriptor_budget, DESCRIPTORS_OF_GROUP);
    (void)pthread_cond_destroy(&group->changed);
    (void)pthread_mutex_destroy(&group->lock);
    free(group);
}

static bool retire_if_unused(struct group *group)
{
    LOCK(&groups_lock);
    if (group->callers || group->watchers)
        return false;
    LIST_REMOVE(group, in_groups);
    return true;
}

static void serve_group(struct group *group, bool has_sandbox)
{
    LOCK(&group->lock);
    while (!has_sandbox && group->watchers)
        remove_watcher(group, &group->watchers);
    read_events(group);
}

static void *run_group(void *argument)
{
    struct group *group = argument;
    struct pollfd sources[] = {
        {group->control, POLLRDHUP}, {group->wake, POLLIN}, {group->notifier.fd, POLLIN}};
    while (!retire_if_unused(group)) {
        (void)poll(sources, COUNT_OF(sources), -1);
        (void)eventfd_read(group->wake, &(eventfd_t){0});
        if (sources[0].revents)
            sources[0].fd = -1;
        int64_t before = clock_us(CLOCK_THREAD_CPUTIME_ID);
        serve_group(group, sources[0].fd >= 0);
        sleep_us(MIN((clock_us(CLOCK_THREAD_CPUTIME_ID) - before) * REST_FACTOR, MAX_REST_US));
    }
    group_free(group);
    return NULL;
}

/* Finding a group. One that has callers stays. */

static struct group *enter_locked(const char *session_id)
{
    struct group *group = LIST_FIRST(&groups);
    while (group && (strcmp(group->session_id, session_id) != 0 || has_lost_sandbox(group)))
        group = LIST_NEXT(group, in_groups);
    if (group)
        group->callers++;
    return group;
}

static struct group *enter(const char *session_id)
{
    LOCK(&groups_lock);
    return enter_locked(session_id);
}

static void leave(struct group **group)
{
    if (!*group)
        return;
    LOCK(&groups_lock);
    if (!--(*group)->callers)
        (void)eventfd_write((*group)->wake, 1);
}
#define auto_group __attribute__((cleanup(leave)))

static int enter_or_create(struct session *session, struct group **ret, struct error *err)
{
    LOCK(&groups_lock);
    if ((*ret = enter_locked(session->id)))
        return 0;
    struct notifier notifier;
    int r = session_reserve_descriptors(DESCRIPTORS_OF_GROUP, 0, err);
    if (r >= 0 && (r = notifier_open(&notifier, err)) < 0)
        budget_give(&descriptor_budget, DESCRIPTORS_OF_GROUP);
    if (r < 0)
        return r;
    struct group *group = NEW(struct group);
    *group = (struct group){
        .control = fcntl(sandbox_control_fd(session->ready.sandbox), F_DUPFD_CLOEXEC, 0),
        .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .callers = 1,
        .notifier = notifier,
    };
    r = group->control < 0 || group->wake < 0 ? fail(err, errno, "cannot watch files: %m") : 0;
    (void)snprintf(group->session_id, sizeof group->session_id, "%s", session->id);
    (void)pthread_mutex_init(&group->lock, NULL);
    (void)pthread_cond_init(&group->changed, NULL);
    if (r >= 0)
        r = thread_start("session-watch", run_group, group, NULL, err);
    if (r < 0) {
        group_free(group);
        return r;
    }
    LIST_INSERT_HEAD(&groups, group, in_groups);
    *ret = group;
    return 0;
}

/* Watchers */

static int add_watcher(struct group *group, int *directory, const char *path, bool is_recursive,
                       struct error *err)
{
    int count = 0;
    for (const struct watcher *one = group->watchers; one; one = one->next)
        count++;
    if (count == MAX_WATCHERS)
        return refuse(err, ERROR_BUSY, "A session has at most %d watchers. Stop one.",
                      MAX_WATCHERS);
    int r = session_reserve_descriptors(1, 0, err);
    if (r < 0)
        return r;
    read_events(group); /* What has happened so far is no news to this one. */
    struct directory_watch *watch = NULL;
    r = directory_watch_new(&group->notifier, take_fd(directory), path, is_recursive, &watch, err);
    if (r < 0) {
        budget_give(&descriptor_budget, 1);
        return r;
    }
    struct watcher *watcher = NEW(struct watcher);
    *watcher = (struct watcher){group->watchers, .watch = watch};
    random_hex(watcher->id, sizeof watcher->id - 1);
    group->watchers = watcher;
    return 0;
}

int session_watch_directory(struct session *session, const char *path, bool is_recursive,
                            bool with_entries, char ret_id[WATCHER_ID_SIZE], struct error *err)
{
    USE_SESSION_FILES(session, r, err);
    if (r < 0)
        return r;
    auto_close int directory = session_open_directory(session, path, err);
    auto_group struct group *group = NULL;
    r = directory < 0 ? directory : enter_or_create(session, &group, err);
    if (r < 0)
        return r;
    LOCK(&group->lock);
    r = add_watcher(group, &directory, path, is_recursive, err);
    if (r < 0)
        return r;
    group->watchers->with_entries = with_entries;
    memcpy(ret_id, group->watchers->id, WATCHER_ID_SIZE);
    return 0;
}

/* The link holds NULL if there is no such watcher. */
static struct watcher **link_to(struct group *group, const char *id)
{
    struct watcher **link = &group->watchers;
    while (*link && strcmp((*link)->id, id) != 0)
        link = &(*link)->next;
    return link;
}

static int refuse_unknown(const char *id, struct error *err)
{
    return refuse(err, ERROR_NOT_FOUND,
                  "There is no watcher \"%.40s\". It was stopped, or a pause has ended it.", id);
}

int watcher_take_changes(const char *session_id, const char *id, int64_t deadline,
                         change_visitor *visit, void *context, struct error *err)
{
    auto_group struct group *group = enter(session_id);
    if (!group)
        return refuse_unknown(id, err);
    LOCK(&group->lock);
    if (!deadline)
        read_events(group);
    struct watcher *watcher = NULL;
    while ((watcher = *link_to(group, id)) && !directory_watch_has_news(watcher->watch))
        if (!wait_until(&group->changed, &group->lock, deadline))
            return 0;
    return watcher
               ? directory_watch_take(watcher->watch, watcher->with_entries, visit, context, err)
               : refuse_unknown(id, err);
}

int watcher_remove(const char *session_id, const char *id, struct error *err)
{
    auto_group struct group *group = enter(session_id);
    if (!group)
        return refuse_unknown(id, err);
    LOCK(&group->lock);
    struct watcher **link = link_to(group, id);
    if (!*link)
        return refuse_unknown(id, err);
    remove_watcher(group, link);
    return 0;
}
