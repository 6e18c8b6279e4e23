#include "runtimes/launch.h"

#include "base/log.h"
#include "runtimes/language_command.h"
#include "runtimes/node.h"
#include "runtimes/pool.h"
#include "runtimes/preloads.h"
#include "runtimes/python_site.h"
#include "runtimes/workspace.h"

static int take_sandbox(const struct launch *spec, bool may_be_prestarted, struct seat *ret,
                        struct error *err)
{
    const struct program *program = spec->program;
    if (!program)
        return python_site_take_unchecked(NULL, PRELOAD_NONE, NULL, 0, spec->execution.limits, ret,
                                          err);
    if (may_be_prestarted && !spec->is_es_module && node_can_be_prestarted(program))
        return node_take_prestarted(program, ret, err);
    struct limits limits = language_sandbox_limits(program);
    limits.of[LIMIT_DISK_MB] += spec->extra_disk_mb;
    bool is_python = program->language->warm_start == WARM_START_PYTHON;
    return python_site_take_unchecked(program->site,
                                      is_python ? preload_for(program) : PRELOAD_NONE,
                                      program->files, program->file_count, &limits, ret, err);
}

/* A timeout or a cancel can also end a process before its command, and those must stand. */
static bool missed_command(struct seat *seat, const struct outcome *outcome)
{
    if (outcome->status != STATUS_FAILED && outcome->status != STATUS_INTERRUPTED &&
        outcome->status != STATUS_MEMORY_LIMIT)
        return false;
    return seat->is_standing_by ? node_missed_program(seat) : process_missed_command(seat->process);
}

/* Returns false if the sandbox or its process had died, so that nothing ran. */
static bool launch_once(const struct launch *spec, bool is_first_try, struct seat *seat,
                        struct outcome *outcome)
{
    struct error err;
    int r = take_sandbox(spec, is_first_try, seat, &err);
    if (r >= 0)
        r = workspace_write(seat->sandbox, spec->files, spec->file_count, &err);
    if (r < 0) {
        bool was_lost = seat->sandbox && !sandbox_answers(seat->sandbox);
        outcome_interrupt(outcome, &err);
        seat_leave(seat);
        return !was_lost;
    }

    auto_command struct command_line command = COMMAND_INIT;
    if (spec->program) {
        language_describe_command(spec->program, seat->is_warm, &command);
    } else {
        strings_add_all(&command.argv, &spec->command->argv);
        python_site_add_variables(NULL, &command.env);
        variables_put_all(&command.env, &spec->command->env);
    }
    if (spec->is_es_module)
        node_add_module_flag(&command);
    if (spec->executable_fd)
        command.executable_fd = *spec->executable_fd;
    execute(seat, &command, &spec->execution, outcome);
    return !missed_command(seat, outcome);
}

void launch(const struct launch *spec, struct seat *ret, struct outcome *outcome)
{
    /* Whatever killed one may have killed all that waited beside it. */
    for (int tries = 0; !launch_once(spec, !tries, ret, outcome) && tries <= POOL_MAX_SIZE;
         tries++) {
        if (!tries)
            log_warning("a ready sandbox died before its command, so another takes its place");
        seat_leave(ret);
        outcome_free(outcome);
        outcome_init(outcome);
    }
}

void launch_own(const struct command_line *command, const struct limits *limits,
                struct outcome *outcome)
{
    auto_seat struct seat seat = {0};
    launch(&(struct launch){.command = command, .execution.limits = limits}, &seat, outcome);
}
