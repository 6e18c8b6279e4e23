#include "languages/launch.h"

#include "base/log.h"
#include "exec/pool/pool.h"
#include "exec/workspace.h"
#include "languages/language_command.h"
#include "languages/node.h"
#include "languages/preloads.h"
#include "languages/python_site.h"

static int take_sandbox(const struct launch *spec, bool may_be_prestarted,
                        struct ready_sandbox *ret, struct error *err)
{
    const struct program *program = spec->program;
    if (!program)
        return python_site_take_unchecked(NULL, PRELOAD_NONE, NULL, 0, spec->execution.limits, ret,
                                          err);
    struct limits limits = language_sandbox_limits(program);
    limits.of[LIMIT_DISK_MB] += spec->extra_disk_mb;
    if (may_be_prestarted && node_can_be_prestarted(program))
        return node_take_prestarted(program, &limits, ret, err);
    /* A warm Python has been started for main.py. */
    bool is_python = program->language->warm_start == WARM_START_PYTHON && !program->main_file;
    return python_site_take_unchecked(program->site,
                                      is_python ? preload_for(program) : PRELOAD_NONE,
                                      program->files, program->file_count, &limits, ret, err);
}

/* A timeout or a cancel can also end a process before its command, and those must stand. */
static bool missed_command(struct ready_sandbox *ready, const struct outcome *outcome)
{
    if (outcome->status != STATUS_FAILED && outcome->status != STATUS_INTERRUPTED &&
        outcome->status != STATUS_MEMORY_LIMIT)
        return false;
    return ready->is_prestarted ? node_missed_program(ready)
                                : process_missed_command(ready->process);
}

/* Returns false if the sandbox or its process had died, so that nothing ran. */
static bool launch_once(const struct launch *spec, bool is_first_try, struct ready_sandbox *ready,
                        struct outcome *outcome)
{
    struct error err;
    int r = take_sandbox(spec, is_first_try, ready, &err);
    if (r >= 0)
        r = workspace_write(ready->sandbox, spec->files, spec->file_count, &err);
    if (r < 0) {
        bool was_lost = ready->sandbox && !sandbox_answers(ready->sandbox);
        outcome_interrupt(outcome, &err);
        ready_sandbox_leave(ready);
        return !was_lost;
    }

    auto_command struct command_line command = COMMAND_INIT;
    if (spec->program) {
        ready->uplink = uplink_new(ready->sandbox, &spec->program->network, spec->program->owner,
                                   &spec->program->limits);
        language_describe_command(spec->program, ready->is_warm, &command);
    } else {
        strings_add_all(&command.argv, &spec->command->argv);
        python_site_add_variables(NULL, &command.env);
        variables_put_all(&command.env, &spec->command->env);
    }
    command.tracks_delivery = true;
    if (spec->executable_fd)
        command.executable_fd = *spec->executable_fd;
    execute(ready, &command, &spec->execution, outcome);
    return !missed_command(ready, outcome);
}

void launch(const struct launch *spec, struct ready_sandbox *ret, struct outcome *outcome)
{
    /* Whatever killed one may have killed all that waited beside it. */
    for (int tries = 0; !launch_once(spec, !tries, ret, outcome) && tries <= POOL_MAX_SIZE;
         tries++) {
        if (!tries)
            log_warning("a ready sandbox died before its command, so another takes its place");
        ready_sandbox_leave(ret);
        outcome_free(outcome);
        outcome_init(outcome);
    }
}

void launch_own(const struct command_line *command, const struct limits *limits,
                struct outcome *outcome)
{
    auto_ready_sandbox struct ready_sandbox ready = {0};
    launch(&(struct launch){.command = command, .execution.limits = limits}, &ready, outcome);
}
