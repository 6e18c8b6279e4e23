#include "languages/run.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/io.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"
#include "exec/workspace.h"
#include "host/isolation.h"
#include "languages/compile.h"
#include "languages/launch.h"
#include "languages/runtime_errors.h"
#include "languages/sources.h"

METRIC(starts, .name = "cordon_starts_total", .help = "Programs started, by how.",
       .type = METRIC_COUNTER, .label = "start", .values = start_mode_names);

/* All that is in the sandbox when the program starts. */
struct inputs {
    struct buffer main_text;
    struct strings storage;
    struct build build;
    struct buffer compile_output;
    struct input_file *files; /* Sorted by path. */
    size_t count;
    int executable_fd;
    int64_t build_mb;
};

static struct inputs gather_inputs(const struct program *program)
{
    struct inputs inputs = {.main_text = language_main_text(program->language, program->code),
                            .files = xcalloc(program->file_count + 1, sizeof *inputs.files),
                            .count = program->file_count + 1,
                            .executable_fd = -1};
    strings_add_owned(&inputs.storage, sources_main_file(program));
    inputs.files[0] = (struct input_file){inputs.storage.items[0], buffer_bytes(&inputs.main_text)};
    for (size_t i = 0; i < program->file_count; i++) {
        inputs.files[i + 1] = program->files[i];
        inputs.files[i + 1].content =
            sources_file_text(program, &program->files[i], &inputs.storage);
    }
    input_files_sort(inputs.files, inputs.count);
    return inputs;
}

static void free_inputs(struct inputs *inputs)
{
    buffer_free(&inputs->main_text);
    buffer_free(&inputs->compile_output);
    strings_free(&inputs->storage);
    build_free(&inputs->build);
    free(inputs->files);
    close_fd(&inputs->executable_fd);
}

/* A build is not the program's output, and takes none of its disk limit. */
static void add_build_files(struct inputs *inputs)
{
    const struct build *build = &inputs->build;
    size_t sent_count = inputs->count;
    inputs->files = xrealloc(inputs->files, sent_count + build->file_count, sizeof *inputs->files);
    int64_t bytes = 0;
    for (size_t i = 0; i < build->file_count; i++) {
        struct input_file file = build->files[i];
        const struct input_file *sent = input_files_find(inputs->files, sent_count, file.path);
        file.always_returned = sent && sent->always_returned;
        inputs->files[sent ? (size_t)(sent - inputs->files) : inputs->count++] = file;
        bytes += (int64_t)file.content.size + getpagesize();
    }
    inputs->build_mb = howmany(bytes, MIB);
    input_files_sort(inputs->files, inputs->count);
}

static bool add_build(const struct program *program, const struct run_observer *observer,
                      struct inputs *inputs, struct outcome *outcome)
{
    if (!compile(program, inputs->files, inputs->count, observer, &inputs->build, outcome))
        return false;
    if (program->compile_output)
        inputs->compile_output = compile_cut_messages(program, inputs->build.messages).text;
    if (observer->memory_need)
        observer->memory_need(observer->context, program->limits.of[LIMIT_MEMORY_MB] * MIB);
    if (!program->language->executable) {
        add_build_files(inputs);
        return true;
    }
    /* Each run gets its own copy, so that one cannot learn of another through it. */
    int fd = sealed_file("main", inputs->build.files[0].content);
    if (fd < 0) {
        struct error err;
        (void)fail(&err, -fd, "cannot store the compiled program: %m");
        outcome_interrupt(outcome, &err);
        return false;
    }
    inputs->executable_fd = fd;
    build_free(&inputs->build);
    inputs->build = (struct build){0};
    return true;
}

static bool is_as_sent(void *context, const struct walked_file *file, struct bytes content)
{
    const struct inputs *inputs = context;
    const struct input_file *sent = input_files_find(inputs->files, inputs->count, file->path);
    return sent && !sent->always_returned && bytes_equal(sent->content, content);
}

/* These languages buffer their output. The Python hooks and the shim flush it at STOP_SIGNAL. */
static bool flushes_at_stop(const struct language *language)
{
    return language->has_rules && (language->rules == SYNTAX_PYTHON ||
                                   language->rules == SYNTAX_C || language->rules == SYNTAX_CPP);
}

static void run_in_sandbox(const struct program *program, struct inputs *inputs,
                           const struct run_observer *observer, struct outcome *outcome)
{
    struct launch spec = {
        .program = program,
        .executable_fd = &inputs->executable_fd,
        .files = inputs->files,
        .file_count = inputs->count,
        .extra_disk_mb = inputs->build_mb,
        .execution = {program->input, program->line_buffered, &program->limits, observer,
                      observer ? observer->tools : NULL, .expectation = &program->expectation,
                      .stderr_to_stdout = program->stderr_to_stdout,
                      .raw_output = program->raw_output,
                      .handles_stop_signal = flushes_at_stop(program->language)},
    };
    int64_t compile_us = outcome->compile_us;
    auto_ready_sandbox struct ready_sandbox ready = {0};
    launch(&spec, &ready, outcome);
    outcome->compile_us = compile_us;
    outcome->extras[EXTRA_COMPILER] = inputs->compile_output;
    inputs->compile_output = (struct buffer){0};
    if (!ready.sandbox)
        return;
    metric_add(&starts, ready.is_warm || ready.is_prestarted ? START_WARM : START_COLD, 1);
    workspace_collect(ready.sandbox, &(struct unchanged_test){inputs, .by_content = is_as_sent},
                      outcome);
    runtime_errors_apply(program, observer, outcome);
    isolation_warn_of_limits(&program->limits, outcome);
}

void run_program(const struct program *program, const struct run_observer *observer,
                 struct outcome *outcome)
{
    __attribute__((cleanup(free_inputs))) struct inputs inputs = gather_inputs(program);
    if (!program_is_compiled(program) || add_build(program, observer, &inputs, outcome))
        run_in_sandbox(program, &inputs, observer, outcome);
    if (outcome->status == STATUS_INTERRUPTED)
        log_error("%s", outcome->error.message.data);
}

int64_t run_memory_need(const struct program *program)
{
    int64_t compiler_mb =
        program_is_compiled(program) ? compile_limits(program).of[LIMIT_MEMORY_MB] : 0;
    return MAX(program->limits.of[LIMIT_MEMORY_MB], compiler_mb) * MIB;
}
