#include "languages/compile.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/config.h"
#include "base/io.h"
#include "base/metrics.h"
#include "base/wire.h"
#include "exec/streams.h"
#include "exec/workspace.h"
#include "languages/go_library.h"
#include "languages/language_command.h"
#include "languages/launch.h"
#include "languages/runtime_errors.h"
#include "sandbox/layout.h"

enum { TIMEOUT_MS = 60000, MEMORY_MB = 1024, DISK_MB = 256 };
enum { MAX_OUTPUT_MB = 64, MAX_OUTPUT_FILES = 10000 };
enum { MAX_CACHED_BUILDS = 512, MAX_CACHED_BYTES = 64 * MIB, CANCEL_CHECK_MS = 50 };

/* What a compiler came to. */
struct result {
    int exit_code;
    /* After a success, the compiler's messages and then a path, a mode and the content of each
     * output file, in base/wire.h's form. After a failure, only the messages. */
    struct buffer content;
    bool is_transient; /* It is due to a limit, which the next request may raise, so is not cached.
                        */
};

/* The cache */

struct entry {
    char key[SHA256_HEX_SIZE];
    bool is_built;
    struct result result;
    struct entry *next;
};

enum cache_answer { CACHE_FOUND, CACHE_YOURS_TO_BUILD, CACHE_CANCELLED };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t built = PTHREAD_COND_INITIALIZER;
static struct entry *entries; /* The most recently used comes first. */

static const char *const answer_names[] = {
    [CACHE_FOUND] = "reused", [CACHE_YOURS_TO_BUILD] = "compiled", NULL};
METRIC(builds, .name = "cordon_builds_total",
       .help = "Builds of compiled programs that runs needed.", .type = METRIC_COUNTER,
       .label = "result", .values = answer_names);

/* Languages do not change while the service runs, so the name stands for the compiler too. */
static void cache_key(const struct program *program, const struct input_file *files,
                      size_t file_count, char key[SHA256_HEX_SIZE])
{
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    fingerprint_add(&fingerprint, bytes_of(program->owner ? program->owner : ""));
    fingerprint_add(&fingerprint, bytes_of(program->language->name));
    fingerprint_add_strings(&fingerprint, &program->compile_args);
    fingerprint_add(&fingerprint, bytes_of(program->main_file ? program->main_file : ""));
    fingerprint_add(&fingerprint, bytes_of(program->compile_script ? program->compile_script : ""));
    for (size_t i = 0; i < file_count; i++) {
        fingerprint_add(&fingerprint, bytes_of(files[i].path));
        fingerprint_add(&fingerprint, files[i].content);
        fingerprint_add(&fingerprint, bytes_of(files[i].is_executable ? "x" : ""));
    }
    fingerprint_end(&fingerprint, key);
}

static struct result copy_of(const struct result *result)
{
    struct result copy = {.exit_code = result->exit_code};
    buffer_add(&copy.content, result->content.data, result->content.size);
    return copy;
}

static struct entry **find(const char *key)
{
    struct entry **link = &entries;
    while (*link && strcmp((*link)->key, key) != 0)
        link = &(*link)->next;
    return link;
}

static void remove_at(struct entry **link)
{
    struct entry *entry = *link;
    *link = entry->next;
    buffer_free(&entry->result.content);
    free(entry);
}

/* Copies the result, and waits for it if another thread is compiling the same. */
static enum cache_answer cache_get(const char *key, int cancel_fd, struct result *ret)
{
    LOCK(&lock);
    struct entry **link = find(key);
    for (; *link && !(*link)->is_built; link = find(key)) {
        (void)wait_until(&built, &lock, deadline_in_ms(CANCEL_CHECK_MS));
        if (await_fd(cancel_fd, POLLIN, now_us()) == 0)
            return CACHE_CANCELLED;
    }
    struct entry *entry = *link;
    enum cache_answer answer = entry ? CACHE_FOUND : CACHE_YOURS_TO_BUILD;
    if (entry) {
        *link = entry->next;
        *ret = copy_of(&entry->result);
    } else {
        entry = NEW(struct entry);
        memcpy(entry->key, key, sizeof entry->key);
    }
    entry->next = entries;
    entries = entry;
    metric_add(&builds, answer, 1);
    return answer;
}

static void keep_within(size_t max_builds, size_t max_bytes)
{
    size_t count = 0, bytes = 0;
    for (struct entry **link = &entries; *link;) {
        size_t size = (*link)->result.content.size;
        if ((*link)->is_built && (count >= max_builds || bytes + size > max_bytes)) {
            remove_at(link);
            continue;
        }
        count++;
        bytes += size;
        link = &(*link)->next;
    }
}

/* This must follow CACHE_YOURS_TO_BUILD. With NULL, the next thread that asks compiles instead. */
static void cache_put(const char *key, const struct result *result)
{
    LOCK(&lock);
    struct entry **link = find(key);
    if (*link && result) {
        (*link)->result = copy_of(result);
        (*link)->is_built = true;
    } else if (*link) {
        remove_at(link);
    }
    keep_within(MAX_CACHED_BUILDS, MAX_CACHED_BYTES);
    (void)pthread_cond_broadcast(&built);
}

void compile_cache_clear(void)
{
    LOCK(&lock);
    keep_within(0, 0);
}

/* The compiler's output */

struct collection {
    const struct input_file *inputs;
    size_t input_count;
    const char *prefix; /* This goes before the path of each file that the walk finds. */
    struct buffer *content;
    size_t count, room;
};

static void add_output(struct buffer *out, const char *path, mode_t mode, struct bytes content)
{
    wire_add_text(out, path);
    wire_add_integer(out, mode);
    wire_add(out, content);
}

static int collect_output(void *context, const struct walked_file *file)
{
    struct collection *collection = context;
    auto_free char *path = xformat("%s%s", collection->prefix, file->path);
    const struct input_file *sent =
        input_files_find(collection->inputs, collection->input_count, path);
    auto_buffer struct buffer content = {0};
    int r = walked_file_read(file, MAX(collection->room, sent ? sent->content.size : 0), &content);
    if (r < 0)
        return r;
    bool is_unchanged = sent && bytes_equal(sent->content, buffer_bytes(&content));
    if (is_unchanged && !(file->status.st_mode & S_IXUSR))
        return 0;
    if (content.size > collection->room || ++collection->count > MAX_OUTPUT_FILES)
        return -EFBIG;
    collection->room -= content.size;
    add_output(collection->content, path, file->status.st_mode, buffer_bytes(&content));
    return 0;
}

static bool collect_outputs(const struct sandbox *sandbox, const struct input_file *inputs,
                            size_t input_count, struct buffer *out)
{
    struct collection collection = {inputs, input_count, "", out, .room = MAX_OUTPUT_MB * MIB};
    if (sandbox_walk(sandbox, SANDBOX_WORKSPACE, collect_output, &collection) != 0)
        return false;
    collection.prefix = "/tmp/";
    return sandbox_walk(sandbox, "/tmp", collect_output, &collection) == 0;
}

static bool collect_executable(const struct sandbox *sandbox, const char *name, struct buffer *out)
{
    auto_free char *path = xformat("%s%s", *name == '/' ? "" : SANDBOX_WORKSPACE "/", name);
    auto_close int fd = sandbox_open(sandbox, path, O_RDONLY);
    auto_buffer struct buffer content = {0};
    if (fd < 0 || read_all(fd, MAX_OUTPUT_MB * MIB, &content) < 0)
        return false;
    add_output(out, path, S_IXUSR, buffer_bytes(&content));
    return true;
}

/* Takes over `content`. */
static struct build unpack(struct buffer content)
{
    struct build build = {.content = content};
    struct wire_reader reader = {buffer_bytes(&content)};
    build.messages = wire_read(&reader);
    while (reader.rest.size) {
        struct input_file file = {.path = wire_read_text(&reader)};
        file.is_executable = wire_read_integer(&reader) & S_IXUSR;
        file.content = wire_read(&reader);
        build.files = xrealloc(build.files, build.file_count + 1, sizeof file);
        build.files[build.file_count++] = file;
    }
    return build;
}

void build_free(struct build *build)
{
    free(build->files);
    buffer_free(&build->content);
}

/* The compiler */

/* A compiler that reserved all of a small budget would have to wait for every other job to end. */
int64_t compile_memory_mb(int64_t program_mb)
{
    return MIN(MEMORY_MB, MAX(config.memory_budget_mb / 2, program_mb));
}

static bool matches_any(const char *text, const char *const *patterns, int flags)
{
    while (*patterns && fnmatch(*patterns, text, flags) != 0)
        patterns++;
    return *patterns != NULL;
}

/* Compilers have many options that start a program or load a plugin, such as -wrapper and
 * -toolexec. So this lists the common ones that do not. */
static bool is_plain_argument(const char *word)
{
    static const char *const plain[] = {
        "-[DIOUWl]*", "-g",       "-g[0-3]",   "-w",         "-std=*", "-march=*",   "-pedantic",
        "-pthread",   "-static",  "-Xlint*",   "--release",  "[0-9]",  "[0-9][0-9]", "--edition=*",
        "--test",     "[!@-]*.c", "[!@-]*.cc", "[!@-]*.cpp", NULL};
    static const char *const passed_to_tools[] = {"-W?,*", "-ldflags*", NULL};
    return matches_any(word, plain, 0) && !matches_any(word, passed_to_tools, 0);
}

static bool may_run_callers_code(const struct program *program)
{
    /* javac runs the annotation processors that it finds on its class path. */
    static const char *const processors[] = {"*.jar", "META-INF/services/*", NULL};
    bool is_java = program->language->entry_point == ENTRY_POINT_JAVA;
    for (size_t i = 0; is_java && i < program->file_count; i++)
        if (matches_any(program->files[i].path, processors, FNM_CASEFOLD))
            return true;
    for (size_t i = 0; i < program->compile_args.count; i++)
        if (!is_plain_argument(program->compile_args.items[i]))
            return true;
    return program->compile_script != NULL;
}

struct limits compile_limits(const struct program *program)
{
    struct limits limits = limits_default();
    limits.of[LIMIT_TIMEOUT_MS] = TIMEOUT_MS;
    limits.of[LIMIT_MEMORY_MB] = compile_memory_mb(program->limits.of[LIMIT_MEMORY_MB]);
    limits.of[LIMIT_DISK_MB] = DISK_MB + program->limits.of[LIMIT_DISK_MB];
    limits.of[LIMIT_OUTPUT_BYTES] = MIB / 4;
    if (!may_run_callers_code(program))
        return limits;
    /* Otherwise a caller could pass the operator's ceilings by doing its work in the build. */
    struct limits ceilings = config.max_limits;
    ceilings.of[LIMIT_PROCESSES] += program->language->installation.own_threads;
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (!limits.of[limit] || limits.of[limit] > ceilings.of[limit])
            limits.of[limit] = ceilings.of[limit];
    return limits;
}

static void explain_limit(const struct program *program, bool is_memory, const struct outcome *ran,
                          struct buffer *out)
{
    struct limits limits = compile_limits(program);
    struct program largest = *program;
    largest.limits = config.max_limits;
    int64_t memory_mb = limits.of[LIMIT_MEMORY_MB];
    int64_t most_mb = compile_limits(&largest).of[LIMIT_MEMORY_MB];
    bool is_cpu = limits.of[LIMIT_CPU_MS] && ran->usage.cpu_us >= limits.of[LIMIT_CPU_MS] * 1000;
    enum limit reached = is_memory ? LIMIT_MEMORY_MB : is_cpu ? LIMIT_CPU_MS : LIMIT_TIMEOUT_MS;
    if (!is_memory)
        buffer_format(out, "The compiler was stopped at its limit of %.15g s.\n",
                      (double)limits.of[reached] / 1000);
    else if (memory_mb >= most_mb)
        buffer_format(out, "The compiler needed more than its limit of %" PRId64 " MB.\n",
                      memory_mb);
    else
        buffer_format(out,
                      "The compiler needed more than %" PRId64 " MB. Raise limits.memory_mb above "
                      "that to give it more, up to %" PRId64 " MB.\n",
                      memory_mb, most_mb);
    if (may_run_callers_code(program) && limits.of[reached] == config.max_limits.of[reached])
        buffer_format(out,
                      "That is the service's --max-limit %s, which binds a build that may run "
                      "your own code: one with a script, a jar or an unusual compiler option.\n",
                      limit_names[reached]);
}

/* Returns false if the compiler came to no verdict on the code, and then `outcome` says why. */
static bool run_compiler(const struct program *program, const struct input_file *files,
                         size_t file_count, const struct run_observer *observer,
                         struct result *result, struct outcome *outcome)
{
    const struct language *language = program->language;
    if (language->standard_library == STANDARD_LIBRARY_GO)
        go_library_await(observer->cancel_fd);
    struct limits limits = compile_limits(program);

    /* The request's variables are left out, since they could change what the compiler runs. */
    auto_command struct command_line command = COMMAND_INIT;
    language_add_compile_command(program, &limits, &command.argv);
    language_add_variables(language, &limits, &command.env);
    struct run_observer quiet = {.context = observer->context,
                                 .cancel_fd = observer->cancel_fd,
                                 .cpu_demand = observer->cpu_demand};
    quiet.act = may_run_callers_code(program) ? observer->act : NULL;
    auto_ready_sandbox struct ready_sandbox ready = {0};
    __attribute__((cleanup(outcome_free))) struct outcome ran;
    outcome_init(&ran);
    launch(&(struct launch){.command = &command,
                            .files = files,
                            .file_count = file_count,
                            .execution = {.limits = &limits, .observer = &quiet}},
           &ready, &ran);
    outcome->compile_us = ran.usage.wall_us;

    if (ran.status == STATUS_CANCELLED || ran.status == STATUS_INTERRUPTED ||
        ran.status == STATUS_STOPPED) {
        outcome_fail(outcome, ran.status, "%s", ran.error.message.data);
        return false;
    }
    /* Some compilers print their messages to standard output. */
    auto_buffer struct buffer messages = {0};
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        buffer_add(&messages, ran.output[stream].data, ran.output[stream].size);
    if (ran.status == STATUS_SUCCEEDED)
        wire_add(&result->content, buffer_bytes(&messages));
    if (ran.status != STATUS_SUCCEEDED) {
        result->exit_code = ran.exit_code ? ran.exit_code : 1;
        buffer_add(&result->content, messages.data, messages.size);
        bool lacked_memory =
            ran.status == STATUS_MEMORY_LIMIT || runtime_ran_out_of_memory(language, &ran);
        if (lacked_memory || ran.status == STATUS_TIMEOUT)
            explain_limit(program, lacked_memory, &ran, &result->content);
        result->is_transient = lacked_memory || ran.status != STATUS_FAILED || ran.denials.count;
    } else if (language->executable
                   ? !collect_executable(ready.sandbox, language->executable, &result->content)
                   : !collect_outputs(ready.sandbox, files, file_count, &result->content)) {
        result->exit_code = 1;
        buffer_free(&result->content);
        buffer_format(&result->content,
                      "The compiled program is missing, or larger than %d MB or %d files.\n",
                      MAX_OUTPUT_MB, MAX_OUTPUT_FILES);
    }
    return true;
}

struct capture compile_cut_messages(const struct program *program, struct bytes messages)
{
    struct capture capture = {.limit = (size_t)program->limits.of[LIMIT_OUTPUT_BYTES]};
    (void)capture_add(&capture, messages);
    (void)capture_end(&capture);
    return capture;
}

static void describe_failure(const struct program *program, const struct result *result,
                             struct outcome *outcome)
{
    struct capture messages = compile_cut_messages(program, buffer_bytes(&result->content));
    outcome->output[STREAM_STDERR] = messages.text;
    outcome->truncated[STREAM_STDERR] = messages.truncated;
    outcome->exit_code = result->exit_code;
    outcome_fail(outcome, STATUS_COMPILE_ERROR,
                 "The program did not compile. The compiler's message is in stderr.");
}

bool compile(const struct program *program, const struct input_file *files, size_t file_count,
             const struct run_observer *observer, struct build *ret, struct outcome *outcome)
{
    char key[SHA256_HEX_SIZE];
    cache_key(program, files, file_count, key);
    struct result result = {0};
    enum cache_answer answer = cache_get(key, observer->cancel_fd, &result);
    if (answer == CACHE_CANCELLED) {
        outcome_fail(outcome, STATUS_CANCELLED, "The job was cancelled.");
        return false;
    }
    if (answer == CACHE_YOURS_TO_BUILD) {
        bool has_verdict = run_compiler(program, files, file_count, observer, &result, outcome);
        cache_put(key, has_verdict && !result.is_transient ? &result : NULL);
        if (!has_verdict)
            return false;
    }
    if (result.exit_code) {
        describe_failure(program, &result, outcome);
        buffer_free(&result.content);
        return false;
    }
    *ret = unpack(result.content);
    return true;
}
