#include "languages/go_library.h"

#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/io.h"
#include "base/log.h"
#include "base/thread.h"
#include "host/toolchains.h"
#include "languages/compile.h"
#include "languages/launch.h"
#include "sandbox/files.h"

#define LIBRARY "/opt/go-library"
#define OUTPUT "/tmp/library"

enum {
    IDLE_CHECK_MS = 30000,
    MEMORY_RETRY_MS = 250,
    MAX_ROUNDS = 20,
    ROUND_TIMEOUT_MS = 600000,
    ROUND_DISK_MB = 512,
    MAX_ARCHIVE_BYTES = 128 * MIB,
};

/* One round compiles the next packages that are missing or out of date, few enough to fit in a
 * compiler's memory. Those that are done are links, so the regular files are just the new ones. Go
 * compares build IDs, so an upgrade of Go needs no care here. */
static const char round_script[] =
    "set -e; mkdir " OUTPUT "; cp -rs " LIBRARY "/. " OUTPUT "; export GOFLAGS=-pkgdir=" OUTPUT "\n"
    "\"$0\" list -e -deps -f '{{if and .Stale .Target}}{{.ImportPath}}{{end}}' $1 > /tmp/stale\n"
    "head -n 100 /tmp/stale | xargs -r \"$0\" install";
static const char common_packages[] = "bufio container/heap fmt math os sort strings sync time";

static char *go_command, *directory;
static pthread_t thread;
static bool has_thread;
/* Each of these events happens once, and its descriptor then stays readable. */
static int wanted = -1, usable = -1, stopping = -1;

static bool has_own_library(const char *command)
{
    auto_free char *host_path = toolchains_host_path(command);
    auto_free char *real = realpath(host_path, NULL);
    auto_free char *pattern = xformat("%s/../pkg/*/fmt.a", real ? dirname(real) : "");
    glob_t found;
    bool has_one = glob(pattern, 0, NULL, &found) == 0;
    globfree(&found);
    return has_one;
}

int go_library_open(const struct language *go, struct error *err)
{
    if (directory || has_own_library(go->compile.items[0]))
        return 0;
    auto_free char *path = xformat("%s/go-library", config.data_dir);
    (void)mkdir(path, 0755);
    directory = chmod(path, 0755) == 0 ? realpath(path, NULL) : NULL;
    if (!directory)
        return fail(err, errno, "cannot use %s: %m", path);
    go_command = xstrdup(go->compile.items[0]);
    toolchains_share(directory, LIBRARY);
    /* Every program gets these, so that a script's `go run` is quick too. */
    toolchains_set_variable("GOFLAGS", "-pkgdir=" LIBRARY);
    toolchains_set_variable("GODEBUG", "installgoroot=all");
    return 0;
}

/* The service's umask would hide them from the sandbox's user. */
static void make_public_parents(char *path)
{
    for (char *slash = path + strlen(directory); (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(path, 0755) == 0)
            (void)chmod(path, 0755);
        *slash = '/';
    }
}

/* Go reads only an archive's start to trust it, so one must never be seen half written. */
static int store_archive(const char *name, struct bytes content)
{
    auto_free char *path = xformat("%s/%s", directory, name);
    auto_free char *draft = xformat("%s/.draft", directory);
    make_public_parents(path);
    auto_close int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);
    int r = fd < 0 ? -errno : write_all(fd, content);
    if (r >= 0 && (fchmod(fd, 0644) < 0 || fsync(fd) < 0 || rename(draft, path) < 0))
        r = -errno;
    (void)unlink(draft);
    return r;
}

static int list_archive(void *names, const struct walked_file *file)
{
    if (bytes_end_with(bytes_of(file->path), ".a"))
        strings_add(names, file->path);
    return 0;
}

/* Returns how many it stored. A walk acts as the sandbox's user, so storing has to follow it. */
static int store_archives(const struct sandbox *sandbox, struct error *err)
{
    auto_strings struct strings names = {0};
    int r = sandbox_walk(sandbox, OUTPUT, list_archive, &names);
    for (size_t i = 0; r >= 0 && i < names.count; i++) {
        auto_free char *path = xformat(OUTPUT "/%s", names.items[i]);
        auto_close int fd = sandbox_open(sandbox, path, O_RDONLY);
        auto_buffer struct buffer content = {0};
        r = fd < 0 ? fd : read_all(fd, MAX_ARCHIVE_BYTES, &content);
        if (r >= 0)
            r = store_archive(names.items[i], buffer_bytes(&content));
    }
    return r < 0 ? fail(err, -r, "cannot store it in %s: %m", directory) : (int)names.count;
}

static int run_round(const char *packages, int cores, struct error *err)
{
    struct limits limits = limits_default();
    limits.of[LIMIT_TIMEOUT_MS] = ROUND_TIMEOUT_MS;
    limits.of[LIMIT_MEMORY_MB] = compile_memory_mb(config.memory_budget_mb);
    limits.of[LIMIT_DISK_MB] = ROUND_DISK_MB;
    limits.of[LIMIT_CPU_PERCENT] = 100L * cores;
    auto_command struct command_line command = COMMAND_INIT;
    const char *const words[] = {"/bin/sh", "-c", round_script, go_command, packages};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        strings_add(&command.argv, words[i]);

    struct run_observer observer = {.cancel_fd = stopping};
    auto_ready_sandbox struct ready_sandbox ready = {0};
    __attribute__((cleanup(outcome_free))) struct outcome outcome;
    outcome_init(&outcome);
    launch(&(struct launch){.command = &command,
                            .execution = {.limits = &limits, .observer = &observer}},
           &ready, &outcome);
    if (outcome.status == STATUS_SUCCEEDED)
        return store_archives(ready.sandbox, err);
    return fail(err, outcome.status == STATUS_CANCELLED ? ECANCELED : EIO, "%s %.300s",
                buffer_bytes(&outcome.error.message).data,
                buffer_bytes(&outcome.output[STREAM_STDERR]).data);
}

/* Returns false if neither is readable by the deadline. */
static bool await_either(int fd, int other_fd, int64_t deadline)
{
    struct pollfd events[] = {{fd, POLLIN}, {other_fd, POLLIN}};
    return TEMP_FAILURE_RETRY(poll(events, COUNT_OF(events), ms_until(deadline))) > 0;
}

static bool has_happened(int event)
{
    return await_fd(event, POLLIN, now_us()) == 0;
}

/* Returns false if the service is stopping. A job that waits for the library holds a compiler's
 * memory and leaves it unused. Waiting for that to be given back would never end. */
static bool reserve_memory(int64_t bytes)
{
    while (!overhead_try_take_beside(bytes)) {
        if (has_happened(wanted) && !has_happened(usable)) {
            budget_take(&memory_budget, bytes);
            break;
        }
        if (await_fd(stopping, POLLIN, deadline_in_ms(MEMORY_RETRY_MS)) == 0)
            return false;
    }
    return true;
}

/* A round reserves no more than half of a small budget, so that jobs can start beside it. */
static int compile_packages(const char *packages, int cores, struct error *err)
{
    int64_t bytes = compile_memory_mb(0) * MIB;
    int stored = 1;
    for (int round = 0; stored > 0 && round < MAX_ROUNDS; round++) {
        if (!reserve_memory(bytes))
            return -ECANCELED;
        stored = run_round(packages, cores, err);
        budget_give(&memory_budget, bytes);
    }
    return stored;
}

static bool host_is_idle(void)
{
    double load = 0;
    return getloadavg(&load, 1) == 1 && load < core_count() / 4.0;
}

/* Waits until a build needs the library, or until filling it would slow nobody down. A service that
 * is to keep nothing warm waits for a build. Returns false if the service is stopping. */
static bool await_occasion(void)
{
    while (!await_either(wanted, stopping, deadline_in_ms(IDLE_CHECK_MS)))
        if (config.start != START_COLD && host_is_idle())
            break;
    return !has_happened(stopping);
}

static void *fill(__attribute__((unused)) void *argument)
{
    struct error err;
    int r = await_occasion() ? compile_packages(common_packages, MIN(core_count(), 4), &err)
                             : -ECANCELED;
    (void)eventfd_write(usable, 1);
    if (r >= 0)
        r = compile_packages("std", 1, &err);
    if (r >= 0)
        log_info("Go's standard library is compiled");
    else if (r != -ECANCELED)
        log_warning("Go's standard library is not all compiled, so builds are slow: %s",
                    err.message);
    return NULL;
}

int go_library_start(struct error *err)
{
    if (!directory)
        return 0;
    int *events[] = {&wanted, &usable, &stopping};
    for (size_t i = 0; i < COUNT_OF(events); i++) {
        *events[i] = eventfd(0, EFD_CLOEXEC);
        if (*events[i] < 0)
            return fail(err, errno, "cannot make an eventfd: %m");
    }
    int r = thread_start("go-library", fill, NULL, &thread, err);
    has_thread = r >= 0;
    return r;
}

void go_library_stop(void)
{
    if (has_thread) {
        (void)eventfd_write(stopping, 1);
        (void)pthread_join(thread, NULL);
    }
    has_thread = false;
    close_fd(&wanted);
    close_fd(&usable);
    close_fd(&stopping);
    free(TAKE(directory));
    free(TAKE(go_command));
}

void go_library_await(int cancel_fd)
{
    if (!has_thread)
        return;
    (void)eventfd_write(wanted, 1);
    (void)await_either(usable, cancel_fd, NEVER);
}
