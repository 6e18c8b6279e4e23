#include "runtimes/standby.h"

#include "base/cleanup.h"
#include "base/config.h"
#include "runtimes/execute.h"
#include "runtimes/language_table.h"
#include "runtimes/pool.h"
#include "runtimes/system_root.h"

/* Tells the runtime's set-up script to wait. */
#define STANDBY_VARIABLE "CORDON_STANDBY"

enum { SEATS = 2, LEAST_BUDGET_MB = 768 };
/* It starts in the background, after its seat was measured. Node 20 then holds half of this. */
enum { STARTED_BYTES = 12 * MIB };

static struct standby {
    struct program expected; /* but for its code, files and input */
    struct pool *pool;       /* or NULL */
} standbys[LANGUAGE_COUNT];

static int start_ahead(struct seat *seat, const void *program, struct error *err)
{
    struct limits limits = language_sandbox_limits(program);
    int r = sandbox_limit(seat->sandbox, &limits, err);
    if (r < 0)
        return r;
    auto_command struct command_line command = COMMAND_INIT;
    language_describe_command(program, false, &command);
    variables_set(&command.env, STANDBY_VARIABLE, "1");
    return execute_ahead(seat, &command, err);
}

void standby_start(void)
{
    if (config.start != START_WARM || config.memory_budget_mb < LEAST_BUDGET_MB)
        return;
    for (enum language language = 0; language < LANGUAGE_COUNT; language++) {
        if (!language_row(language)->suits_standby || !language_is_installed(language))
            continue;
        struct standby *standby = &standbys[language];
        standby->expected =
            (struct program){language, bytes_of(""), .limits = config.default_limits};
        struct pool_spec spec = {
            .name = language_name(language),
            .seats = SEATS,
            .stops_when_idle = true,
            .start_ahead = start_ahead,
            .context = &standby->expected,
            .started_bytes = STARTED_BYTES,
        };
        system_root_describe(&spec.blueprint);
        standby->pool = pool_create(&spec);
    }
}

void standby_stop(void)
{
    for (enum language language = 0; language < LANGUAGE_COUNT; language++)
        pool_destroy(TAKE(standbys[language].pool));
}

bool standby_suits(const struct program *program)
{
    const struct standby *standby = &standbys[program->language];
    const int64_t *given = program->limits.of, *expected = standby->expected.limits.of;
    /* A command can be sized by these two limits. The others can change on a running sandbox. */
    return standby->pool && !program->site && !program->args.count && !program->env.count &&
           given[LIMIT_MEMORY_MB] == expected[LIMIT_MEMORY_MB] &&
           given[LIMIT_PROCESSES] == expected[LIMIT_PROCESSES] &&
           language_row(program->language)->suits_standby(program);
}

int standby_take_seat(const struct program *program, struct seat *ret, struct error *err)
{
    struct limits limits = language_sandbox_limits(program);
    return pool_take(standbys[program->language].pool, &limits, ret, err);
}
