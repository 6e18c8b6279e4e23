/* A build is stored as "building" before it starts, and writes only a directory that no row names.
 * One commit then switches the name over to it. So whenever the service dies, the next start finds
 * the old version whole, and removes the directories that no row names. */
#include "environments/manage.h"

#include <sys/eventfd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/log.h"
#include "environments/background.h"
#include "environments/build.h"
#include "environments/catalog.h"
#include "environments/directories.h"

enum { MOST_BUILDS_AT_ONCE = 2, MOST_BUILDS_WAITING = 64 };

/* A build that has been asked for, and has a thread. */
struct ticket {
    struct ticket *next;
    char *name;
    json_t *packages;
    int cancel_fd;
    bool is_withdrawn; /* its name was deleted or given to another: it has no more say */
};

/* Guards these, and every change to the catalog. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_moved = PTHREAD_COND_INITIALIZER;
static struct ticket *queue; /* oldest first; the first few are running */
static bool stopping;

/* How many are before it; with NULL, how many there are. */
static int place_in_queue(const struct ticket *ticket)
{
    int place = 0;
    for (const struct ticket *other = queue; other != ticket; other = other->next)
        place++;
    return place;
}

static struct ticket **link_to(const struct ticket *ticket)
{
    struct ticket **link = &queue;
    while (*link != ticket)
        link = &(*link)->next;
    return link;
}

static struct ticket *ticket_for(const char *name)
{
    struct ticket *ticket = queue;
    while (ticket && (ticket->is_withdrawn || strcmp(ticket->name, name) != 0))
        ticket = ticket->next;
    return ticket;
}

static void withdraw(struct ticket *ticket)
{
    if (!ticket)
        return;
    ticket->is_withdrawn = true;
    (void)eventfd_write(ticket->cancel_fd, 1);
    (void)pthread_cond_broadcast(&queue_moved);
}

/* False if it is not to be built after all. */
static bool await_turn(const struct ticket *ticket)
{
    LOCK(&lock);
    while (!stopping && !ticket->is_withdrawn) {
        if (place_in_queue(ticket) < MOST_BUILDS_AT_ONCE)
            return true;
        (void)wait_until(&queue_moved, &lock, NEVER);
    }
    return false;
}

static void save_progress(void *context, const char *log)
{
    const struct ticket *ticket = context;
    struct error ignored; /* the build's end is stored too, and tells of a failing disk */
    LOCK(&lock);
    if (!ticket->is_withdrawn)
        (void)catalog_save(ticket->name,
                           &(struct build_state){BUILD_RUNNING, ticket->packages, log}, &ignored);
}

static void save_failure(const struct ticket *ticket, const char *log, const struct error *cause)
{
    auto_free char *sentence =
        stopping ? xstrdup(BUILD_INTERRUPTED) : xformat("The build failed: %s.", cause->message);
    const struct build_state state = {BUILD_FAILED, ticket->packages, log, sentence};
    struct error ignored;
    if (catalog_save(ticket->name, &state, &ignored) < 0)
        catalog_show(ticket->name, &state);
    log_fields(LOG_WARNING, "environment failed",
               json_pack("{s:s, s:o}", "name", ticket->name, "error", json_of_text(sentence)));
}

/* `version` is NULL if the build failed, and `err` then says why. False unless it is now in use. */
static bool save_end(const struct ticket *ticket, struct environment *version, const char *log,
                     struct error *err)
{
    const struct build_state state = {BUILD_SUCCEEDED, ticket->packages, log, .version = version};
    if (!version || catalog_save(ticket->name, &state, err) < 0) {
        save_failure(ticket, log, err);
        return false;
    }
    log_fields(LOG_INFO, "environment ready", json_pack("{s:s}", "name", ticket->name));
    return true;
}

static void finish(struct ticket *ticket, struct environment *version, const char *log,
                   struct error *err)
{
    LOCK(&lock);
    if (ticket->is_withdrawn || !save_end(ticket, version, log, err))
        version_retire(version);
    *link_to(ticket) = ticket->next;
    (void)pthread_cond_broadcast(&queue_moved);
}

static void serve_ticket(void *argument)
{
    auto_free struct ticket *ticket = argument;
    const struct build_order order = {ticket->name, ticket->packages, ticket->cancel_fd,
                                      save_progress, ticket};
    struct environment *version = NULL;
    auto_free char *log = NULL;
    struct error err = {0};
    if (await_turn(ticket))
        (void)build_run(&order, &version, &log, &err);
    finish(ticket, version, log ? log : "", &err);

    environment_release(version);
    close_fd(&ticket->cancel_fd);
    json_decref(ticket->packages);
    free(ticket->name);
}

static int enqueue_locked(const char *name, json_t *packages, struct ticket **ret,
                          struct error *err)
{
    if (place_in_queue(NULL) >= MOST_BUILDS_AT_ONCE + MOST_BUILDS_WAITING)
        return refuse(err, ERROR_BUSY, "%d builds are waiting already; try again later",
                      MOST_BUILDS_WAITING);
    auto_close int cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (cancel_fd < 0)
        return fail(err, errno, "cannot make an event descriptor: %m");
    int r = catalog_save(name, &(struct build_state){BUILD_RUNNING, packages, ""}, err);
    if (r < 0)
        return r;
    withdraw(ticket_for(name));
    struct ticket *ticket = NEW(struct ticket);
    *ticket = (struct ticket){NULL, xstrdup(name), json_deep_copy(packages), take_fd(&cancel_fd)};
    *ret = *link_to(NULL) = ticket;
    return 0;
}

int environments_put(const char *name, json_t *packages, json_t **ret, struct error *err)
{
    struct ticket *added = NULL;
    int r = 0;
    {
        LOCK(&lock);
        const struct ticket *earlier = ticket_for(name);
        if (!earlier || !json_equal(earlier->packages, packages))
            r = enqueue_locked(name, packages, &added, err);
        if (r >= 0)
            r = catalog_describe(name, ret, err);
    }
    if (added)
        background_run("build", serve_ticket, added);
    return r;
}

int environments_delete(const char *name, struct error *err)
{
    LOCK(&lock);
    int r = catalog_remove(name, err);
    if (r >= 0)
        withdraw(ticket_for(name));
    return r;
}

int environments_start(struct error *err)
{
    auto_strings struct strings in_use = {0};
    int r = directories_open(err);
    if (r >= 0)
        r = catalog_load(&in_use, err);
    if (r < 0) {
        environments_stop();
        return r;
    }
    directories_sweep(&in_use);
    return 0;
}

static void interrupt_builds(void)
{
    LOCK(&lock);
    stopping = true;
    for (const struct ticket *ticket = queue; ticket; ticket = ticket->next)
        (void)eventfd_write(ticket->cancel_fd, 1);
    (void)pthread_cond_broadcast(&queue_moved);
    while (queue)
        (void)wait_until(&queue_moved, &lock, NEVER);
}

void environments_stop(void)
{
    interrupt_builds();
    catalog_clear();
    background_wait();
    directories_close();
}
