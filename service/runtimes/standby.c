#include "runtimes/standby.h"

#include <poll.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/io.h"
#include "runtimes/execute.h"
#include "runtimes/language_command.h"
#include "runtimes/node.h"
#include "runtimes/pool.h"
#include "runtimes/system_root.h"

/* Tells the runtime's set-up script to wait. */
#define STANDBY_VARIABLE "CORDON_STANDBY"

enum { SEATS = 2, LEAST_BUDGET_MB = 768, DEATH_TIMEOUT_MS = 5000 };
/* It starts in the background, after its seat was measured. Node 20 then holds half of this. */
enum { STARTED_BYTES = 12 * MIB };

static struct standby {
    struct program expected; /* but for its code, files and input */
    struct pool *pool;
    struct standby *next;
} * standbys;

static const struct standby *standby_of(const struct language *language)
{
    const struct standby *standby = standbys;
    while (standby && standby->expected.language != language)
        standby = standby->next;
    return standby;
}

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
    for (const struct language *language = languages_first(); language; language = language->next) {
        if (language->warm_start != WARM_START_NODE || !language_is_installed(language))
            continue;
        struct standby *standby = NEW(struct standby);
        standby->next = standbys;
        standbys = standby;
        standby->expected =
            (struct program){language, bytes_of(""), .limits = config.default_limits};
        struct pool_spec spec = {
            .name = language->name,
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
    while (standbys) {
        struct standby *standby = standbys;
        standbys = standby->next;
        pool_destroy(standby->pool);
        free(standby);
    }
}

bool standby_suits(const struct program *program)
{
    const struct standby *standby = standby_of(program->language);
    if (!standby)
        return false;
    const int64_t *given = program->limits.of, *expected = standby->expected.limits.of;
    /* A command can be sized by these two limits. The others can change on a running sandbox. */
    return !program->site && !program->args.count && !program->env.count &&
           given[LIMIT_MEMORY_MB] == expected[LIMIT_MEMORY_MB] &&
           given[LIMIT_PROCESSES] == expected[LIMIT_PROCESSES] && node_suits_standby(program);
}

int standby_take_seat(const struct program *program, struct seat *ret, struct error *err)
{
    struct limits limits = language_sandbox_limits(program);
    return pool_take(standby_of(program->language)->pool, &limits, ret, err);
}

bool standby_missed_program(const struct seat *seat)
{
    /* The runtime answers with a byte before it opens the program. A sandbox that was lost may
     * still be dying, so only a closed socket proves that no answer will come. */
    char answer = 0;
    return await_fd(seat->start_socket, POLLIN, deadline_in_ms(DEATH_TIMEOUT_MS)) == 0 &&
           recv(seat->start_socket, &answer, 1, MSG_DONTWAIT) <= 0;
}
