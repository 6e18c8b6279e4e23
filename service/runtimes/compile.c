#include "runtimes/compile.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>

#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/io.h"
#include "runtimes/build_cache.h"
#include "runtimes/capture.h"
#include "runtimes/execute.h"
#include "runtimes/language_command.h"
#include "runtimes/preloads.h"
#include "runtimes/python_site.h"
#include "runtimes/workspace.h"

enum { TIMEOUT_MS = 60000, MEMORY_MB = 1024, DISK_MB = 256, EXECUTABLE_MOST_MB = 64 };

static int64_t compile_memory_mb(void)
{
    return MIN(MEMORY_MB, config.memory_budget_mb);
}

static struct limits compiler_limits(const struct program *program)
{
    struct limits limits = limits_standard();
    limits.of[LIMIT_TIMEOUT_MS] = TIMEOUT_MS;
    limits.of[LIMIT_MEMORY_MB] = compile_memory_mb();
    limits.of[LIMIT_DISK_MB] = DISK_MB + program->limits.of[LIMIT_DISK_MB];
    limits.of[LIMIT_OUTPUT_BYTES] = MIB / 4;
    return limits;
}

static void key_of(const struct program *program, const struct input_file *files, size_t file_count,
                   char key[SHA256_HEX_SIZE])
{
    const struct language *language = program->language;
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    fingerprint_add(&fingerprint, bytes_of(program->owner ? program->owner : ""));
    fingerprint_add(&fingerprint, bytes_of(language->name));
    for (size_t i = 0; i < file_count; i++) {
        fingerprint_add(&fingerprint, bytes_of(files[i].path));
        fingerprint_add(&fingerprint, files[i].content);
    }
    fingerprint_end(&fingerprint, key);
}

static void read_executable(const struct sandbox *sandbox, const char *path, struct build *build)
{
    auto_close int fd = sandbox_open(sandbox, path, O_RDONLY);
    if (fd >= 0 && read_all(fd, EXECUTABLE_MOST_MB * MIB, &build->content) >= 0)
        return;
    buffer_free(&build->content);
    buffer_format(&build->content, "The compiled program is missing, or larger than %d MB.\n",
                  EXECUTABLE_MOST_MB);
    build->exit_code = 1;
}

/* It sees the system's variables alone: the request's could change what it runs. */
static void run_compiler(const struct program *program, struct seat *seat,
                         const struct execution *execution, struct outcome *outcome)
{
    auto_command struct command_line command = COMMAND_INIT;
    language_add_words(&program->language->compile, execution->limits, &command.argv);
    python_site_add_variables(NULL, &command.env);
    execute(seat, &command, execution, outcome);
}

/* False if the compiler came to no verdict on the code, and then `outcome` says why. */
static bool build_afresh(const struct program *program, const struct input_file *files,
                         size_t file_count, int cancel_fd, struct build *build,
                         struct outcome *outcome)
{
    struct limits limits = compiler_limits(program);
    auto_seat struct seat seat = {0};
    struct error err;
    if (python_site_take_seat(NULL, PRELOAD_NONE, NULL, 0, &limits, &seat, &err) < 0 ||
        workspace_write(seat.sandbox, files, file_count, &err) < 0) {
        outcome_interrupt(outcome, &err);
        return false;
    }
    struct outcome ran;
    outcome_init(&ran);
    struct run_observer observer = {.cancel_fd = cancel_fd};
    run_compiler(program, &seat, &(struct execution){.limits = &limits, .observer = &observer},
                 &ran);
    outcome->compile_us = ran.usage.wall_us;

    bool has_verdict = ran.status != STATUS_CANCELLED && ran.status != STATUS_INTERRUPTED;
    if (!has_verdict) {
        outcome->status = ran.status;
        outcome->error = json_incref(ran.error);
    } else if (ran.status == STATUS_SUCCEEDED) {
        read_executable(seat.sandbox, program->language->executable, build);
    } else {
        build->exit_code = ran.exit_code;
        build->content = ran.output[STREAM_STDERR];
        ran.output[STREAM_STDERR] = (struct buffer){0};
        build->is_passing = ran.status != STATUS_FAILED;
        if (build->is_passing)
            buffer_format(&build->content,
                          "The compiler was stopped at its limit of %d s or %" PRId64 " MB.\n",
                          TIMEOUT_MS / 1000, compile_memory_mb());
    }
    outcome_free(&ran);
    return has_verdict;
}

static _Atomic int compilers;

/* A job holds its program's memory. The compiler's is taken only while it runs: when the budget has
 * room, or past the budget if no other compiler is running, since the wait might otherwise not end.
 */
static bool take_memory(int64_t bytes, int cancel_fd)
{
    enum { RETRY_MS = 20 };
    while (!budget_try_take(&memory_budget, bytes)) {
        if (atomic_compare_exchange_strong(&compilers, &(int){0}, 1)) {
            budget_take(&memory_budget, bytes);
            return true;
        }
        if (await_fd(cancel_fd, POLLIN, deadline_in_ms(RETRY_MS)) == 0)
            return false;
    }
    compilers++;
    return true;
}

static bool build_within_budget(const struct program *program, const struct input_file *files,
                                size_t file_count, int cancel_fd, struct build *build,
                                struct outcome *outcome)
{
    int64_t extra = MAX(compile_memory_mb() - program->limits.of[LIMIT_MEMORY_MB], 0) * MIB;
    if (!take_memory(extra, cancel_fd)) {
        outcome_fail(outcome, STATUS_CANCELLED, "The job was cancelled.");
        return false;
    }
    bool has_verdict = build_afresh(program, files, file_count, cancel_fd, build, outcome);
    compilers--;
    budget_give(&memory_budget, extra);
    return has_verdict;
}

static void describe_failure(const struct program *program, const struct build *build,
                             struct outcome *outcome)
{
    struct capture messages = {.limit = (size_t)program->limits.of[LIMIT_OUTPUT_BYTES]};
    (void)capture_add(&messages, buffer_bytes(&build->content));
    (void)capture_end(&messages);
    outcome->output[STREAM_STDERR] = messages.text;
    outcome->truncated[STREAM_STDERR] = messages.truncated;
    outcome->exit_code = build->exit_code;
    outcome_fail(outcome, STATUS_COMPILE_ERROR,
                 "The program did not compile. The compiler's message is in stderr.");
}

int compile(const struct program *program, const struct input_file *files, size_t file_count,
            int cancel_fd, struct outcome *outcome)
{
    char key[SHA256_HEX_SIZE];
    key_of(program, files, file_count, key);
    __attribute__((cleanup(build_free))) struct build build = {0};
    enum cache_answer answer = build_cache_get(key, cancel_fd, &build);
    if (answer == CACHE_CANCELLED) {
        outcome_fail(outcome, STATUS_CANCELLED, "The job was cancelled.");
        return -1;
    }
    if (answer == CACHE_YOURS_TO_BUILD) {
        bool has_verdict =
            build_within_budget(program, files, file_count, cancel_fd, &build, outcome);
        build_cache_put(key, has_verdict && !build.is_passing ? &build : NULL);
        if (!has_verdict)
            return -1;
    }
    if (build.exit_code) {
        describe_failure(program, &build, outcome);
        return -1;
    }
    /* A copy for each run, outside the workspace: it is no output, and takes none of disk_mb. */
    int executable = sealed_file("main", buffer_bytes(&build.content));
    struct error err;
    if (executable < 0) {
        (void)fail(&err, -executable, "cannot store the compiled program: %m");
        outcome_interrupt(outcome, &err);
    }
    return MAX(executable, -1);
}
