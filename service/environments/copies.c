/* One thread makes the data directory follow the database. In each round it stores the results of
 * the builds that have ended, reads every environment, drops what none of them names any more, and
 * starts builds. A round depends on no earlier one, so a missed notification, a failed write or a
 * new lease costs only time.
 *
 * A build either resolves the packages of a PUT, which one replica does for all, or installs the
 * exact versions that such a build found. A finished copy is renamed to a name that follows from
 * its version and this replica's Python, so after a restart a directory of that name is known to be
 * whole, and every other is removed. */
#include "environments/copies.h"

#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/config.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/periodic_task.h"
#include "base/thread.h"
#include "environments/build.h"
#include "environments/directories.h"
#include "nodes/nodes.h"
#include "store/notifications.h"
#include "store/shared_environments.h"

/* Nobody is notified when a builder dies, so rounds are frequent while any build is unfinished. */
enum { IDLE_POLL_MS = 5000, BUSY_POLL_MS = 500 };
enum { FIRST_RETRY_MS = 5000, LAST_RETRY_MS = 30 * 60 * 1000 };

struct copy {
    struct copy *next;
    char *name, *version;
    json_t *installed;
    struct environment *built; /* NULL until it has been built. */
    char *error, *log;         /* These are set if the last attempt failed. */
    int64_t retry_at, retry_ms;
    int64_t reported_lease; /* The lease under which the database knows how that attempt ended. */
    bool is_wanted, is_current, is_awaited;
};

struct task {
    char *name;
    struct build_claim claim; /* This and `packages` are set if it resolves a PUT. */
    json_t *packages;
    char *version; /* If it makes a copy, this is set from the start, with `installed`. */
    json_t *installed;
    int cancel_fd;
    bool is_cancelled;

    _Atomic bool is_done; /* The rest may be read once this is set. */
    struct environment *built;
    char *log;
    struct error err;
};

/* Only the thread of the rounds changes the copies, so it reads them without the lock. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct copy *copies;
static struct task *tasks[MAX_BUILDS_AT_ONCE];
static struct task_group task_threads;
static _Atomic int64_t generation;
static _Atomic bool is_draining;
static void (*_Atomic watcher)(void);

static int64_t run_round(bool was_woken);
static struct periodic_task rounds = PERIODIC_TASK("environments", run_round, 0);

/* Copies */

static struct copy *find_copy(const char *version)
{
    struct copy *copy = copies;
    while (copy && strcmp(copy->version, version) != 0)
        copy = copy->next;
    return copy;
}

static char *directory_of(const char *name, const char *version)
{
    char digest[SHA256_HEX_SIZE];
    auto_free char *python = version_current_python();
    auto_free char *both = xformat("%s %s", version, python);
    sha256_hex(bytes_of(both), digest);
    return xformat("%s.%.32s", name, digest);
}

static struct copy *add_copy(const char *name, const char *version, const json_t *installed,
                             struct environment *built)
{
    struct copy *copy = NEW(struct copy);
    LOCK(&lock);
    *copy =
        (struct copy){copies, xstrdup(name), xstrdup(version), json_deep_copy(installed), built};
    return copies = copy;
}

static struct environment *find_on_disk(const char *name, const struct shared_version *version)
{
    auto_free char *directory = directory_of(name, version->id);
    auto_free char *python = version_current_python();
    const struct version_record record = {directory, python, version->installed, version->modules};
    return directory_exists(directory) ? version_create(name, &record) : NULL;
}

/* Returns whether the version has just become the one that runs get. */
static bool want(const char *name, const struct shared_version *version, bool is_current)
{
    if (!version->id)
        return false;
    struct copy *copy = find_copy(version->id);
    if (!copy)
        copy = add_copy(name, version->id, version->installed, find_on_disk(name, version));
    LOCK(&lock);
    bool was_current = copy->is_current;
    copy->is_wanted = true;
    copy->is_current = is_current;
    return is_current && !was_current;
}

static void drop(struct copy **link)
{
    auto_free struct copy *copy = *link;
    {
        LOCK(&lock);
        *link = copy->next;
    }
    environment_release(copy->built);
    json_decref(copy->installed);
    free(copy->name);
    free(copy->version);
    free(copy->error);
    free(copy->log);
}

/* Returns whether the set of current versions has changed. */
static bool follow(const struct shared_environment *rows)
{
    bool has_changed = false;
    for (struct copy *copy = copies; copy; copy = copy->next)
        copy->is_wanted = false;
    for (const struct shared_environment *row = rows; row; row = row->next) {
        has_changed |= want(row->name, &row->current, true);
        (void)want(row->name, &row->coming, false);
    }
    for (struct copy **link = &copies; *link;) {
        if ((*link)->is_wanted) {
            link = &(*link)->next;
            continue;
        }
        has_changed |= (*link)->is_current;
        version_retire((*link)->built);
        drop(link);
    }
    return has_changed;
}

static int report_copies(int64_t lease, struct error *err)
{
    for (struct copy *copy = copies; copy; copy = copy->next) {
        if (copy->reported_lease == lease || !(copy->built || copy->error))
            continue;
        int r = shared_copy_report(
            &(struct copy_report){copy->version, lease, copy->error, copy->log}, err);
        if (r < 0)
            return r;
        copy->reported_lease = lease;
    }
    return 0;
}

/* Builds */

static void save_progress(void *context, const char *log)
{
    const struct task *task = context;
    struct error ignored; /* The whole log is stored at the end. */
    if (task->claim.build)
        (void)shared_build_save_log(task->claim, log, &ignored);
}

static int build_and_rename(struct task *task, struct error *err)
{
    const struct build_request request = {task->name, task->packages, task->cancel_fd,
                                          save_progress, task};
    int r = task->installed ? build_pinned(&request, task->installed, &task->built, &task->log, err)
                            : build_run(&request, &task->built, &task->log, err);
    if (r < 0)
        return r;
    if (!task->version)
        task->version = xstrdup(task->built->directory);
    auto_free char *directory = directory_of(task->name, task->version);
    return version_move(task->built, directory, err);
}

static void discard(struct environment **built)
{
    version_retire(*built);
    environment_release(TAKE(*built));
}

static void run_task(void *argument)
{
    struct task *task = argument;
    if (build_and_rename(task, &task->err) < 0)
        discard(&task->built);
    task->is_done = true;
    periodic_task_wake(&rounds);
}

static void free_task(struct task **slot)
{
    auto_free struct task *task = TAKE(*slot);
    discard(&task->built);
    close_fd(&task->cancel_fd);
    json_decref(task->packages);
    json_decref(task->installed);
    free(task->name);
    free(task->version);
    free(task->log);
}

/* It takes over what `model` holds. If no thread can be started, a later round tries again. */
static void start_task(struct task **slot, const struct task *model)
{
    *slot = NEW(struct task);
    **slot = *model;
    (*slot)->cancel_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if ((*slot)->cancel_fd < 0 || !task_group_start(&task_threads, "build", run_task, *slot))
        free_task(slot);
}

static void cancel(struct task *task)
{
    task->is_cancelled = true;
    (void)eventfd_write(task->cancel_fd, 1);
}

/* Logs how a build ended. Returns NULL, or the sentence for its failure, which the caller frees. */
static char *log_end(const struct task *task)
{
    if (task->built) {
        log_fields(LOG_INFO, "environment ready", json_pack("{s:s}", "name", task->name));
        return NULL;
    }
    char *message = xformat("The build failed on replica %s: %s.", config.node, task->err.message);
    log_fields(LOG_WARNING, "environment failed",
               json_pack("{s:s, s:o}", "name", task->name, "error", json_of_text(message)));
    return message;
}

static int finish_resolving(struct task *task, struct error *err)
{
    auto_free char *error = log_end(task);
    struct version_record version = version_record_of(task->built);
    version.directory = task->built ? task->version : NULL;
    int r = shared_build_save_end(task->claim, &version, error, task->log, err);
    /* If the build was replaced meanwhile, this round drops the copy again. */
    if (r >= 0 && task->built)
        (void)add_copy(task->name, task->version, version.installed, TAKE(task->built));
    return r;
}

static void finish_copying(struct task *task)
{
    struct copy *copy = find_copy(task->version);
    if (!copy)
        return;
    char *error = log_end(task);
    LOCK(&lock);
    free(copy->error);
    free(copy->log);
    copy->error = error;
    copy->log = error ? TAKE(task->log) : NULL;
    copy->built = TAKE(task->built);
    copy->reported_lease = 0;
    copy->retry_ms = MIN(MAX(copy->retry_ms * 2, FIRST_RETRY_MS), LAST_RETRY_MS);
    copy->retry_at = deadline_in_ms(copy->retry_ms);
}

static bool is_still_needed(const struct task *task, const struct shared_environment *rows)
{
    if (!task->claim.build)
        return find_copy(task->version) != NULL;
    for (const struct shared_environment *row = rows; row; row = row->next)
        if (row->build == task->claim.build)
            return row->is_unresolved && row->builder == task->claim.lease;
    return false;
}

static bool is_being_resolved(int64_t build)
{
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        if (tasks[i] && tasks[i]->claim.build == build)
            return true;
    return false;
}

static bool is_being_copied(const char *version)
{
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        if (tasks[i] && !tasks[i]->claim.build && !strcmp(tasks[i]->version, version))
            return true;
    return false;
}

/* A copy that a request waits for comes first, and one that has failed before comes last. */
static int urgency(const struct copy *copy)
{
    return copy->error ? 0 : 1 + copy->is_current + copy->is_awaited;
}

static struct copy *next_to_build(void)
{
    struct copy *best = NULL;
    LOCK(&lock);
    for (struct copy *copy = copies; copy; copy = copy->next)
        if (!copy->built && copy->retry_at <= now_us() && !is_being_copied(copy->version) &&
            (!best || urgency(copy) > urgency(best)))
            best = copy;
    return best;
}

static int fill_slot(struct task **slot, const struct shared_environment *rows, int64_t lease,
                     struct error *err)
{
    const struct copy *copy = next_to_build();
    for (const struct shared_environment *row = rows; row && (!copy || copy->error);
         row = row->next) {
        if (!row->is_unresolved || (row->builder && row->builder != lease) ||
            is_being_resolved(row->build))
            continue;
        const struct build_claim claim = {row->build, lease};
        int r = shared_build_claim(claim, err);
        if (r > 0)
            start_task(slot,
                       &(struct task){xstrdup(row->name), claim, json_deep_copy(row->packages)});
        if (r != 0)
            return r;
    }
    if (copy)
        start_task(slot, &(struct task){xstrdup(copy->name), .version = xstrdup(copy->version),
                                        .installed = json_deep_copy(copy->installed)});
    return 0;
}

/* Rounds */

/* A result that cannot be stored is kept for the next round. */
static int collect_results(bool *has_new_copy, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        struct task *task = tasks[i];
        if (task && is_draining)
            cancel(task);
        if (!task || !task->is_done)
            continue;
        *has_new_copy |= task->built != NULL;
        int r = task->claim.build && !task->is_cancelled ? finish_resolving(task, err) : 0;
        if (r < 0)
            return r;
        if (!task->claim.build && !task->is_cancelled)
            finish_copying(task);
        free_task(&tasks[i]);
    }
    return 0;
}

static int advance_builds(const struct shared_environment *rows, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        if (tasks[i] && !is_still_needed(tasks[i], rows))
            cancel(tasks[i]);
    int64_t lease = nodes_lease().id;
    if (is_draining || !lease || nodes_lease_state() != LEASE_HELD)
        return 0;
    int r = report_copies(lease, err);
    for (size_t i = 0; i < COUNT_OF(tasks) && r >= 0; i++)
        if (!tasks[i])
            r = fill_slot(&tasks[i], rows, lease, err);
    return r;
}

static void announce_change(void)
{
    LOCK(&lock);
    generation++;
    (void)pthread_cond_broadcast(&changed);
}

static int64_t run_round(__attribute__((unused)) bool was_woken)
{
    struct error err;
    auto_shared_environments struct shared_environment *rows = NULL;
    bool has_changed = false, is_resolving = false, is_copying = false;
    int r = collect_results(&has_changed, &err);
    if (r >= 0)
        r = shared_environments_load(&rows, &err);
    if (r >= 0) {
        has_changed |= follow(rows);
        r = advance_builds(rows, &err);
    }
    for (const struct shared_environment *row = rows; row; row = row->next) {
        is_resolving |= row->is_unresolved;
        is_copying |= row->coming.id != NULL;
    }
    if (r >= 0 && is_copying)
        r = shared_environments_settle(&err);
    if (r < 0 && err.kind != ERROR_UNAVAILABLE)
        log_error("cannot keep up with the environments: %s", err.message);

    announce_change();
    void (*on_change)(void) = watcher;
    if (has_changed && on_change)
        on_change();
    bool is_busy = r < 0 || is_resolving || is_copying || nodes_lease_state() != LEASE_HELD;
    return deadline_in_ms(is_busy ? BUSY_POLL_MS : IDLE_POLL_MS);
}

static void on_notified(__attribute__((unused)) const char *detail)
{
    periodic_task_wake(&rounds);
}

static struct subscription subscription = {ENVIRONMENTS_TOPIC, on_notified};

int copies_start(struct error *err)
{
    auto_shared_environments struct shared_environment *rows = NULL;
    int r = shared_environments_load(&rows, err);
    if (r < 0)
        return r;
    (void)follow(rows);
    auto_strings struct strings in_use = {0};
    for (const struct copy *copy = copies; copy; copy = copy->next)
        if (copy->built)
            strings_add(&in_use, copy->built->directory);
    directories_sweep(&in_use);
    notifications_subscribe(&subscription);
    return periodic_task_start(&rounds, err);
}

void copies_drain(void)
{
    is_draining = true;
    periodic_task_wake(&rounds);
    announce_change();
}

void copies_stop(void)
{
    notifications_unsubscribe(&subscription);
    periodic_task_stop(&rounds);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        if (tasks[i])
            cancel(tasks[i]);
    task_group_wait(&task_threads);
    for (size_t i = 0; i < COUNT_OF(tasks); i++)
        if (tasks[i])
            free_task(&tasks[i]);
    while (copies)
        drop(&copies);
}

/* For other threads */

int copies_acquire(const char *name, const char *version, struct environment **ret,
                   struct error *err)
{
    LOCK(&lock);
    struct copy *copy = find_copy(version);
    if (copy && copy->built) {
        *ret = version_retain(copy->built);
        return 1;
    }
    if (copy && copy->error)
        return refuse(err, ERROR_UNAVAILABLE,
                      "The environment \"%s\" cannot be used here, though other replicas may have"
                      " it. %s",
                      name, copy->error);
    if (is_draining)
        return refuse(err, ERROR_UNAVAILABLE,
                      "This replica is stopping, and has not built the environment \"%s\"", name);
    if (copy)
        copy->is_awaited = true;
    else
        periodic_task_wake(&rounds);
    return 0;
}

int64_t copies_generation(void)
{
    return generation;
}

bool copies_await(int64_t seen, int64_t deadline)
{
    LOCK(&lock);
    while (generation == seen)
        if (!wait_until(&changed, &lock, deadline))
            return false;
    return true;
}

void copies_find_module(const char *module, struct strings *names)
{
    LOCK(&lock);
    for (const struct copy *copy = copies; copy; copy = copy->next)
        if (copy->is_current && copy->built && json_object_get(copy->built->modules, module))
            strings_add(names, copy->name);
}

void environments_list_unready(struct strings *names)
{
    LOCK(&lock);
    for (const struct copy *copy = copies; copy; copy = copy->next)
        if (copy->is_current && !copy->built)
            strings_add(names, copy->name);
}

void environments_watch(void (*on_change)(void))
{
    watcher = on_change;
}

static int64_t count_failed(__attribute__((unused)) int series)
{
    int64_t count = 0;
    LOCK(&lock);
    for (const struct copy *copy = copies; copy; copy = copy->next)
        count += copy->error != NULL;
    return count;
}

METRIC(failed_copies, .name = "cordon_environment_copies_failed", .type = METRIC_GAUGE,
       .read = count_failed, .help = "Shared environments that this replica could not build.");
