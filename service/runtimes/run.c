#include "runtimes/run.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"
#include "runtimes/compile.h"
#include "runtimes/execute.h"
#include "runtimes/isolation.h"
#include "runtimes/language_command.h"
#include "runtimes/preloads.h"
#include "runtimes/python_site.h"
#include "runtimes/standby.h"
#include "runtimes/workspace.h"

METRIC(starts, .name = "cordon_starts_total", .help = "Programs started, by how.",
       .type = METRIC_COUNTER, .label = "start", .values = start_mode_names);

/* The workspace as the program finds it, sorted by path. */
struct inputs {
    struct buffer main_text;
    struct input_file *files;
    size_t count;
};

static int compare_paths(const void *left, const void *right)
{
    return strcmp(((const struct input_file *)left)->path,
                  ((const struct input_file *)right)->path);
}

static struct inputs gather_inputs(const struct program *program)
{
    struct inputs inputs = {language_main_text(program->language, program->code),
                            xcalloc(program->file_count + 1, sizeof *inputs.files),
                            program->file_count + 1};
    inputs.files[0] = (struct input_file){program->language->file, buffer_bytes(&inputs.main_text)};
    for (size_t i = 0; i < program->file_count; i++)
        inputs.files[i + 1] = program->files[i];
    qsort(inputs.files, inputs.count, sizeof *inputs.files, compare_paths);
    return inputs;
}

static void free_inputs(struct inputs *inputs)
{
    buffer_free(&inputs->main_text);
    free(inputs->files);
}

static bool is_as_sent(void *context, const struct walked_file *file, struct bytes content)
{
    const struct inputs *inputs = context;
    const struct input_file *sent = bsearch(&(struct input_file){file->path}, inputs->files,
                                            inputs->count, sizeof *inputs->files, compare_paths);
    return sent && bytes_equal(sent->content, content);
}

static bool is_compiled(const struct program *program)
{
    return program->language->compile.count;
}

static int take_seat(const struct program *program, struct seat *ret, struct error *err)
{
    if (standby_suits(program))
        return standby_take_seat(program, ret, err);
    struct limits limits = language_sandbox_limits(program);
    int preload =
        program->language->warm_start == WARM_START_PYTHON ? preload_for(program) : PRELOAD_NONE;
    return python_site_take_seat(program->site, preload, program->files, program->file_count,
                                 &limits, ret, err);
}

static void run_in_sandbox(const struct program *program, struct inputs *inputs, int executable,
                           const struct run_observer *observer, struct outcome *outcome)
{
    auto_seat struct seat seat = {0};
    struct error err;
    int r = take_seat(program, &seat, &err);
    if (r >= 0)
        r = workspace_write(seat.sandbox, inputs->files, inputs->count, &err);
    if (r < 0) {
        outcome_interrupt(outcome, &err);
        return;
    }
    auto_command struct command_line command = COMMAND_INIT;
    language_describe_command(program, seat.is_warm, &command);
    command.executable_fd = executable;
    metric_add(&starts, seat.is_warm || seat.is_standing_by ? START_WARM : START_COLD, 1);
    struct execution execution = {program->input, program->line_buffered, &program->limits,
                                  observer};
    execute(&seat, &command, &execution, outcome);
    workspace_collect(seat.sandbox, &(struct unchanged_test){inputs, .by_content = is_as_sent},
                      outcome);
    isolation_warn_of_limits(&program->limits, outcome);
}

void run_program(const struct program *program, const struct run_observer *observer,
                 struct outcome *outcome)
{
    __attribute__((cleanup(free_inputs))) struct inputs inputs = gather_inputs(program);
    auto_close int executable = -1;
    if (is_compiled(program))
        executable = compile(program, inputs.files, inputs.count, observer->cancel_fd, outcome);
    if (executable >= 0 || !is_compiled(program))
        run_in_sandbox(program, &inputs, executable, observer, outcome);
    if (outcome->status == STATUS_INTERRUPTED)
        log_error("%s", json_text_member(outcome->error, "message"));
}

int64_t run_memory_need(const struct program *program)
{
    return program->limits.of[LIMIT_MEMORY_MB] * MIB;
}
