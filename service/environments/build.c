#include "environments/build.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/assets.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/io.h"
#include "base/json.h"
#include "environments/build_log.h"
#include "environments/directories.h"
#include "environments/pip_settings.h"
#include "environments/requirement.h"
#include "exec/execute.h"
#include "host/system_root.h"
#include "host/toolchains.h"

#define BUILDER_DIRECTORY RUNTIME_DIRECTORY "/builder"

enum { MIN_MEMORY_MB = 256, MAX_MEMORY_MB = 2048, MAX_PROCESSES = 256, TEMPORARY_MB = 512 };
enum { MAX_OUTPUT_BYTES = 8 << 20, INVENTORY_MAX_BYTES = 1 << 20 };
enum { MEMORY_RETRY_MS = 100, PROGRESS_EVERY_MS = 1000 };
/* The pause after each walk of the tree is four times as long as the walk, which so takes at most a
 * fifth of the time. */
enum { PAUSE_PER_MEASUREMENT = 4 };

extern const struct asset builder_assets[];

struct build {
    const struct build_request *request;
    json_t *expected; /* The versions that it must install, or NULL for any. */
    char *directory;
    struct limits limits;
    struct build_log log;
    size_t reported_size;
    int64_t report_at, measure_at;
    bool exceeded_disk;
    struct error disk_error;
};

static int check_disk(const struct build *build, struct error *err)
{
    int64_t max = config.build_disk_mb * MIB, bytes = 0;
    int r = directory_measure(build->directory, max, &bytes, err);
    if (r >= 0 && bytes > max)
        return fail(err, EDQUOT, "it needed more than the %" PRId64 " MB of --build-disk-mb",
                    config.build_disk_mb);
    return r;
}

static void watch_disk(struct build *build)
{
    int64_t start = now_us();
    if (start < build->measure_at || build->exceeded_disk)
        return;
    build->exceeded_disk = check_disk(build, &build->disk_error) < 0;
    if (build->exceeded_disk)
        (void)eventfd_write(build->request->cancel_fd, 1);
    int64_t end = now_us();
    build->measure_at = end + (end - start) * PAUSE_PER_MEASUREMENT;
}

static void report_progress(struct build *build)
{
    struct bytes log = build_log_so_far(&build->log);
    if (log.size == build->reported_size || now_us() < build->report_at)
        return;
    build->reported_size = log.size;
    build->report_at = deadline_in_ms(PROGRESS_EVERY_MS);
    build->request->progress(build->request->context, log.data);
}

static void on_usage(void *build, __attribute__((unused)) const struct usage *usage)
{
    watch_disk(build);
    report_progress(build);
}

static void on_output(void *context, enum stream stream, struct bytes text)
{
    struct build *build = context;
    if (stream == STREAM_STDERR)
        build_log_add(&build->log, text);
}

static void describe_root(const struct build *build, struct rootfs_spec *rootfs)
{
    static const char *const resolver_files[] = {"/etc/resolv.conf", "/etc/hosts"};
    system_root_describe(rootfs);
    rootfs->shares_network = true;
    for (size_t i = 0; i < COUNT_OF(resolver_files); i++) {
        auto_buffer struct buffer content = {0};
        if (read_file_at(AT_FDCWD, resolver_files[i], 8 * MIB, &content) >= 0)
            rootfs_spec_add(rootfs, ENTRY_FILE, resolver_files[i], buffer_bytes(&content));
    }
    /* The shim would report denials to an abstract socket. A build shares the host's network, where
     * any process could own that socket, so the shim is not loaded. */
    rootfs_spec_add(rootfs, ENTRY_FILE, "/etc/ld.so.preload", bytes_of(""));
    for (const struct asset *asset = builder_assets; asset->name; asset++) {
        auto_free char *path = xformat(BUILDER_DIRECTORY "/%s", asset->name);
        rootfs_spec_add(rootfs, ENTRY_FILE, path, asset_bytes(asset));
    }
    auto_free char *path = directory_path(build->directory);
    rootfs_spec_add(rootfs, ENTRY_BIND_WRITABLE, SITE_DIRECTORY, bytes_of(path));
}

static void describe_command(const json_t *packages, struct command_line *command)
{
    strings_add(&command->argv, toolchains_python());
    strings_add(&command->argv, "-I");
    strings_add(&command->argv, BUILDER_DIRECTORY "/build.py");
    strings_add(&command->argv, SITE_DIRECTORY);
    strings_add(&command->argv, config.allow_source_builds ? "source" : "wheels");
    for (size_t i = 0; i < json_array_size(packages); i++)
        strings_add(&command->argv, json_string_value(json_array_get(packages, i)));
    system_root_add_variables(&command->env);
}

/* When this returns, no process of the build is left to change its directory. */
static int run_builder(struct build *build, struct outcome *outcome, struct error *err)
{
    auto_rootfs_spec struct rootfs_spec rootfs = {0};
    auto_command struct command_line command = COMMAND_INIT;
    describe_root(build, &rootfs);
    describe_command(build->request->packages, &command);

    int cancel_fd = build->request->cancel_fd;
    const struct run_observer observer = {build, on_output, .usage = on_usage,
                                          .cancel_fd = cancel_fd};
    const struct execution execution = {
        .input = bytes_of(""), .limits = &build->limits, .observer = &observer};
    struct template *template = NULL;
    struct ready_sandbox ready = {0};
    int r = pip_settings_forward(&rootfs, &command.env, &build->log.secrets, err);
    if (r >= 0)
        r = template_start(&rootfs, cancel_fd, &template, err);
    if (r >= 0)
        r = ready_sandbox_create(template, USE_ONE_SHOT, &build->limits, PACE_URGENT, &ready, err);
    if (r >= 0)
        execute(&ready, &command, &execution, outcome);
    ready_sandbox_destroy(&ready);
    template_release(template);
    return r;
}

static int check_outcome(const struct build *build, const struct outcome *outcome,
                         struct error *err)
{
    if (build->exceeded_disk)
        return fail(err, EDQUOT, "%s", build->disk_error.message);
    switch (outcome->status) {
    case STATUS_SUCCEEDED:
        return check_disk(build, err);
    case STATUS_TIMEOUT:
        return fail(err, ETIMEDOUT, "it took more than the %" PRId64 " ms of --build-timeout-ms",
                    config.build_timeout_ms);
    case STATUS_MEMORY_LIMIT:
        return fail(err, ENOMEM,
                    "it needed more than %" PRId64 " MB of memory, its share of --memory-budget-mb",
                    build->limits.of[LIMIT_MEMORY_MB]);
    case STATUS_FAILED:
        return fail(err, ENOPKG, "pip could not install the packages, and the log says why%s",
                    config.allow_source_builds
                        ? ""
                        : ". Only wheels count, unless the service has --allow-source-builds");
    default:
        return fail(err, EIO, "%s", outcome->error.message.data);
    }
}

static bool is_object_of_strings(json_t *object)
{
    const char *key = NULL;
    const json_t *value = NULL;
    json_object_foreach(object, key, value)
    {
        if (!json_is_string(value))
            return false;
    }
    return json_is_object(object);
}

/* Another Python or platform can need a dependency that the first build did not. */
static int check_versions(const json_t *expected, json_t *installed, struct error *err)
{
    const char *name = NULL;
    const json_t *version = NULL;
    json_object_foreach(installed, name, version)
    {
        if (!json_equal(version, json_object_get(expected, name)))
            return fail(err, ENOPKG, "it installed %.100s %.100s, which the first build did not",
                        name, json_string_value(version));
    }
    if (json_object_size(installed) != json_object_size(expected))
        return fail(err, ENOPKG, "it installed fewer packages than the first build");
    return 0;
}

/* `printed` is untrusted: inside/build.py writes it, but a package's setup.py could too. */
static int make_version(const struct build *build, struct bytes printed, struct environment **ret,
                        struct error *err)
{
    json_auto_t *inventory =
        printed.size > INVENTORY_MAX_BYTES ? NULL : json_loadb(printed.data, printed.size, 0, NULL);
    auto_free char *python = version_current_python();
    const struct version_record record = {build->directory, python,
                                          json_member(inventory, "installed"),
                                          json_member(inventory, "modules")};
    if (!is_object_of_strings(record.installed) || !is_object_of_strings(record.modules))
        return fail(err, EPROTO, "it gave no usable list of what it installed");
    int r = build->expected ? check_versions(build->expected, record.installed, err) : 0;
    if (r >= 0)
        r = directory_sync(build->directory, err);
    if (r >= 0)
        *ret = version_create(build->request->name, &record);
    return r;
}

static int build_in_new_directory(struct build *build, struct environment **ret, struct error *err)
{
    int r = directory_create(build->request->name, &build->directory, err);
    if (r < 0)
        return r;
    struct outcome outcome;
    outcome_init(&outcome);
    r = run_builder(build, &outcome, err);
    if (r >= 0)
        r = check_outcome(build, &outcome, err);
    if (r >= 0)
        r = make_version(build, buffer_bytes(&outcome.output[STREAM_STDOUT]), ret, err);
    if (r < 0)
        directory_remove(build->directory);
    outcome_free(&outcome);
    free(build->directory);
    return r;
}

static struct limits build_limits(void)
{
    /* A build gets a quarter of the budget, or up to half if a quarter is too little for pip. */
    int64_t share =
        MAX(config.memory_budget_mb / 4, MIN(config.memory_budget_mb / 2, MIN_MEMORY_MB));
    struct limits limits = limits_default();
    limits.of[LIMIT_TIMEOUT_MS] = config.build_timeout_ms;
    limits.of[LIMIT_MEMORY_MB] = MIN(share, MAX_MEMORY_MB);
    limits.of[LIMIT_PROCESSES] = MAX_PROCESSES;
    limits.of[LIMIT_OUTPUT_BYTES] = MAX_OUTPUT_BYTES;
    limits.of[LIMIT_DISK_MB] = TEMPORARY_MB;
    return limits;
}

static int await_memory(int64_t bytes, int cancel_fd, struct error *err)
{
    int64_t deadline = deadline_in_ms(config.build_timeout_ms);
    while (!overhead_try_take_beside(bytes))
        if (now_us() > deadline ||
            await_fd(cancel_fd, POLLIN, deadline_in_ms(MEMORY_RETRY_MS)) != -ETIMEDOUT)
            return fail(err, ENOMEM,
                        "runs and sessions never left the %" PRId64
                        " MB of --memory-budget-mb that it needs",
                        bytes / MIB);
    return 0;
}

static int run(const struct build_request *request, json_t *expected, struct environment **ret,
               char **log, struct error *err)
{
    struct build build = {request, expected, .limits = build_limits(), .log = BUILD_LOG_INIT};
    int64_t memory_bytes = build.limits.of[LIMIT_MEMORY_MB] * MIB;
    int r = await_memory(memory_bytes, request->cancel_fd, err);
    if (r >= 0) {
        r = build_in_new_directory(&build, ret, err);
        budget_give(&memory_budget, memory_bytes);
    }
    *log = build_log_end(&build.log);
    return r;
}

int build_run(const struct build_request *request, struct environment **ret, char **log,
              struct error *err)
{
    return run(request, NULL, ret, log, err);
}

int build_pinned(const struct build_request *request, json_t *installed, struct environment **ret,
                 char **log, struct error *err)
{
    json_auto_t *pins = json_array();
    const char *name = NULL;
    const json_t *version = NULL;
    json_object_foreach(installed, name, version)
    {
        /* A package wrote its own name and version, so they are checked like a caller's. */
        auto_free char *pin = xformat("%s==%s", name, json_bytes(version).data);
        if (requirement_fault(bytes_of(pin))) {
            *log = xstrdup("");
            return fail(err, EINVAL, "pip cannot be asked for \"%.200s\"", pin);
        }
        (void)json_array_append_new(pins, json_string(pin));
    }
    struct build_request pinned = *request;
    pinned.packages = pins;
    return run(&pinned, installed, ret, log, err);
}
