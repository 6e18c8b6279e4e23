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
#include "base/thread.h"
#include "environments/build.h"
#include "environments/catalog.h"
#include "environments/directories.h"

/* A build that is queued or running. Each has a thread of its own. */
struct pending_build {
    struct pending_build *next;
    char *name;
    json_t *packages;
    int cancel_fd;
    /* Its name was deleted or is being built again, so its result is discarded. */
    bool is_superseded;
};

/* This lock guards the queue, and every change to the catalog. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_moved = PTHREAD_COND_INITIALIZER;
static struct pending_build *queue; /* The oldest come first, and the first few are running. */
static bool stopping;

/* Counts the builds ahead of this one. For NULL, it counts them all. */
static int place_in_queue(const struct pending_build *pending)
{
    int place = 0;
    for (const struct pending_build *other = queue; other != pending; other = other->next)
        place++;
    return place;
}

static struct pending_build **link_to(const struct pending_build *pending)
{
    struct pending_build **link = &queue;
    while (*link != pending)
        link = &(*link)->next;
    return link;
}

static struct pending_build *pending_for(const char *name)
{
    struct pending_build *pending = queue;
    while (pending && (pending->is_superseded || strcmp(pending->name, name) != 0))
        pending = pending->next;
    return pending;
}

static void supersede(struct pending_build *pending)
{
    if (!pending)
        return;
    pending->is_superseded = true;
    (void)eventfd_write(pending->cancel_fd, 1);
    (void)pthread_cond_broadcast(&queue_moved);
}

/* Returns false if the build was superseded, or the service is stopping. */
static bool await_turn(const struct pending_build *pending)
{
    LOCK(&lock);
    while (!stopping && !pending->is_superseded) {
        if (place_in_queue(pending) < MAX_BUILDS_AT_ONCE)
            return true;
        (void)wait_until(&queue_moved, &lock, NEVER);
    }
    return false;
}

static void save_progress(void *context, const char *log)
{
    const struct pending_build *pending = context;
    struct error ignored; /* A failing disk is reported when the build's end is stored. */
    LOCK(&lock);
    if (!pending->is_superseded)
        (void)catalog_save(pending->name,
                           &(struct build_state){BUILD_RUNNING, pending->packages, log}, &ignored);
}

static void save_failure(const struct pending_build *pending, const char *log,
                         const struct error *cause)
{
    auto_free char *message =
        stopping ? xstrdup(BUILD_INTERRUPTED) : xformat("The build failed: %s.", cause->message);
    const struct build_state state = {BUILD_FAILED, pending->packages, log, message};
    struct error ignored;
    if (catalog_save(pending->name, &state, &ignored) < 0)
        catalog_show(pending->name, &state);
    log_fields(LOG_WARNING, "environment failed",
               json_pack("{s:s, s:o}", "name", pending->name, "error", json_of_text(message)));
}

/* `version` is NULL if the build failed, and `err` then says why. Returns whether the version is
 * now in use. */
static bool save_end(const struct pending_build *pending, struct environment *version,
                     const char *log, struct error *err)
{
    const struct build_state state = {BUILD_SUCCEEDED, pending->packages, log, .version = version};
    if (!version || catalog_save(pending->name, &state, err) < 0) {
        save_failure(pending, log, err);
        return false;
    }
    log_fields(LOG_INFO, "environment ready", json_pack("{s:s}", "name", pending->name));
    return true;
}

static void finish(struct pending_build *pending, struct environment *version, const char *log,
                   struct error *err)
{
    LOCK(&lock);
    if (pending->is_superseded || !save_end(pending, version, log, err))
        version_retire(version);
    *link_to(pending) = pending->next;
    (void)pthread_cond_broadcast(&queue_moved);
}

static void run_pending(void *argument)
{
    auto_free struct pending_build *pending = argument;
    const struct build_request request = {pending->name, pending->packages, pending->cancel_fd,
                                          save_progress, pending};
    struct environment *version = NULL;
    auto_free char *log = NULL;
    struct error err = {0};
    if (await_turn(pending))
        (void)build_run(&request, &version, &log, &err);
    finish(pending, version, log ? log : "", &err);

    environment_release(version);
    close_fd(&pending->cancel_fd);
    json_decref(pending->packages);
    free(pending->name);
}

static int enqueue_locked(const char *name, json_t *packages, struct pending_build **ret,
                          struct error *err)
{
    if (place_in_queue(NULL) >= MAX_BUILDS_AT_ONCE + MAX_BUILDS_WAITING)
        return refuse(err, ERROR_BUSY, "%d builds are waiting already; try again later",
                      MAX_BUILDS_WAITING);
    auto_close int cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (cancel_fd < 0)
        return fail(err, errno, "cannot make an event descriptor: %m");
    int r = catalog_save(name, &(struct build_state){BUILD_RUNNING, packages, ""}, err);
    if (r < 0)
        return r;
    supersede(pending_for(name));
    struct pending_build *pending = NEW(struct pending_build);
    *pending =
        (struct pending_build){NULL, xstrdup(name), json_deep_copy(packages), take_fd(&cancel_fd)};
    *ret = *link_to(NULL) = pending;
    return 0;
}

int manage_put(const char *name, json_t *packages, json_t **ret, struct error *err)
{
    struct pending_build *added = NULL;
    int r = 0;
    {
        LOCK(&lock);
        const struct pending_build *earlier = pending_for(name);
        if (!earlier || !json_equal(earlier->packages, packages))
            r = enqueue_locked(name, packages, &added, err);
        if (r >= 0)
            r = catalog_describe(name, ret, err);
    }
    if (added)
        background_run("build", run_pending, added);
    return r;
}

int manage_delete(const char *name, struct error *err)
{
    LOCK(&lock);
    int r = catalog_remove(name, err);
    if (r >= 0)
        supersede(pending_for(name));
    return r;
}

int manage_start(struct error *err)
{
    auto_strings struct strings in_use = {0};
    int r = catalog_load(&in_use, err);
    if (r >= 0)
        directories_sweep(&in_use);
    return r;
}

static void interrupt_builds(void)
{
    LOCK(&lock);
    stopping = true;
    for (const struct pending_build *pending = queue; pending; pending = pending->next)
        (void)eventfd_write(pending->cancel_fd, 1);
    (void)pthread_cond_broadcast(&queue_moved);
    while (queue)
        (void)wait_until(&queue_moved, &lock, NEVER);
}

void manage_stop(void)
{
    interrupt_builds();
    catalog_clear();
}
