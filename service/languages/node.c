#include "languages/node.h"
#include "languages/sources.h"

#include <inttypes.h>
#include <poll.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/io.h"
#include "exec/execute.h"
#include "exec/pool/pool.h"
#include "host/system_root.h"
#include "host/toolchains.h"
#include "languages/installers.h"
#include "languages/language_command.h"

#define NODE_SETUP "--require=" RUNTIME_DIRECTORY "/node/setup.js"

/* From 18.19 until it has module.registerHooks(), Node needs help from modules.js to recognise ES
 * modules or to load TypeScript. Those versions get no more changes to their internals. */
static bool needs_internals(const struct language *language)
{
    char *rest = NULL;
    long major = strtol(language->installation.version, &rest, 10);
    long minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
    return (major == 18 && minor >= 19) || (major > 18 && major < 22) ||
           (major == 22 && minor < 15) || (major == 23 && minor < 5);
}

void node_set_command(const struct program *program, struct command_line *command)
{
    auto_strings struct strings words = {0};
    language_add_words(&program->language->run, &program->limits, &words);
    strings_add(&command->argv, words.items[0]);
    strings_add(&command->argv, NODE_SETUP);
    if (needs_internals(program->language))
        strings_add(&command->argv, "--expose-internals");
    for (size_t i = 1; i < words.count; i++)
        strings_add(&command->argv, sources_rename(program, words.items[i]));
}

void node_set_session_command(const struct language *language, const struct limits *limits,
                              struct command_line *command)
{
    strings_add(&command->argv, language->run.items[0]);
    strings_add(&command->argv, NODE_SETUP);
    strings_add(&command->argv, "--expose-internals"); /* Node's parser is among them. */
    /* Node would abort when it finds that a callback was terminated. */
    strings_add(&command->argv, "--no-force-async-hooks-checks");
    strings_add_owned(&command->argv,
                      xformat("--max-old-space-size=%" PRId64, limits->of[LIMIT_MEMORY_MB]));
    strings_add(&command->argv, RUNTIME_DIRECTORY "/node/session/main.js");
}

void node_add_probe(const struct language *language, struct strings *argv)
{
    strings_add(argv, language->run.items[0]);
    strings_add(argv, NODE_SETUP);
    strings_add(argv, "--print");
    strings_add(argv, "`${process.versions.node} ${fs.readdirSync('/proc/self/task').length - 1}`");
}

int node_own_threads(const struct outcome *probe)
{
    const char *printed = buffer_bytes(&probe->output[STREAM_STDOUT]).data;
    return (int)strtol(printed + strcspn(printed, " "), NULL, 10);
}

/* Prestarted Nodes */

enum { READY_NODES = 2, MIN_BUDGET_MB = 768, DEATH_TIMEOUT_MS = 5000 };
/* Node starts in the background, after its sandbox was measured, so its memory is an estimate.
 * Node 20 holds half of this while it waits. */
enum { STARTED_BYTES = 12 * MIB };

/* A prestarted Node has already looked for a package.json, and remembers finding none. */
static bool has_package_file(const struct program *program)
{
    for (size_t i = 0; i < program->file_count; i++)
        if (!strcmp(program->files[i].path, "package.json"))
            return true;
    return false;
}

static struct node_pool {
    struct program expected; /* The command was made for a program like this one. */
    struct pool *pool;
    struct node_pool *next;
} * pools;

static const struct node_pool *pool_of(const struct language *language)
{
    const struct node_pool *entry = pools;
    while (entry && entry->expected.language != language)
        entry = entry->next;
    return entry;
}

static int start_ahead(struct ready_sandbox *ready, const void *program, struct error *err)
{
    struct limits limits = language_sandbox_limits(program);
    int r = sandbox_limit(ready->sandbox, &limits, err);
    if (r < 0)
        return r;
    auto_command struct command_line command = COMMAND_INIT;
    language_describe_command(program, false, &command);
    variables_set(&command.env, "CORDON_PRESTARTED", "1"); /* This tells setup.js to wait. */
    return execute_ahead(ready, &command, err);
}

void node_pools_start(void)
{
    if (config.start != START_WARM || config.memory_budget_mb < MIN_BUDGET_MB)
        return;
    for (const struct language *language = languages_first(); language; language = language->next) {
        if (language->warm_start != WARM_START_NODE || !language_is_installed(language))
            continue;
        struct node_pool *entry = NEW(struct node_pool);
        entry->next = pools;
        pools = entry;
        entry->expected = (struct program){language, bytes_of(""), .limits = config.default_limits};
        struct pool_spec spec = {
            .name = language->name,
            .size = READY_NODES,
            .stops_when_idle = true,
            .start_ahead = start_ahead,
            .context = &entry->expected,
            .started_bytes = STARTED_BYTES,
        };
        languages_describe_root(&spec.rootfs);
        installers_adapt_python(&spec.rootfs, toolchains_python(), NULL);
        entry->pool = pool_create(&spec);
    }
}

void node_pools_stop(void)
{
    while (pools) {
        struct node_pool *entry = pools;
        pools = entry->next;
        pool_destroy(entry->pool);
        free(entry);
    }
}

bool node_can_be_prestarted(const struct program *program)
{
    const struct node_pool *entry = pool_of(program->language);
    if (!entry)
        return false;
    const int64_t *given = program->limits.of, *expected = entry->expected.limits.of;
    /* These two limits went into the command. The others can change in a running sandbox. */
    return !program->site && !program->args.count && !program->env.count && !program->large_stack &&
           !program->stack_mb && !program->main_file && !program->stderr_to_stdout &&
           given[LIMIT_MEMORY_MB] == expected[LIMIT_MEMORY_MB] &&
           given[LIMIT_PROCESSES] == expected[LIMIT_PROCESSES] && !has_package_file(program);
}

int node_take_prestarted(const struct program *program, const struct limits *limits,
                         struct ready_sandbox *ret, struct error *err)
{
    return pool_take(pool_of(program->language)->pool, USE_ONE_SHOT, limits, ret, err);
}

bool node_missed_program(const struct ready_sandbox *ready)
{
    /* Node answers with a byte before it opens the program. A sandbox that was lost may
     * still be dying, so only a closed socket proves that no answer will come. */
    char answer = 0;
    return await_fd(ready->start_socket, POLLIN, deadline_in_ms(DEATH_TIMEOUT_MS)) == 0 &&
           recv(ready->start_socket, &answer, 1, MSG_DONTWAIT) <= 0;
}
