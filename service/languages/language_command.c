#include "languages/language_command.h"

#include <inttypes.h>
#include <regex.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/log.h"
#include "host/system_root.h"
#include "host/toolchains.h"
#include "languages/launch.h"
#include "languages/node.h"
#include "languages/python_site.h"
#include "sandbox/layout.h"

extern const struct asset runtime_assets[];

void languages_describe_root(struct rootfs_spec *rootfs)
{
    system_root_describe(rootfs);
    system_root_add_assets(rootfs, runtime_assets);
    rootfs_spec_add(rootfs, ENTRY_LINK, RUNTIME_DIRECTORY "/python/_cordon/native.abi3.so",
                    bytes_of("../../native.abi3.so"));
}

void language_add_words(const struct strings *words, const struct limits *limits,
                        struct strings *argv)
{
    static const char placeholder[] = "{memory_mb}";
    for (size_t i = 0; i < words->count; i++) {
        struct buffer word = {0};
        const char *rest = words->items[i];
        for (const char *found; (found = strstr(rest, placeholder));
             rest = found + strlen(placeholder))
            buffer_format(&word, "%.*s%" PRId64, (int)(found - rest), rest,
                          limits->of[LIMIT_MEMORY_MB]);
        buffer_add_text(&word, rest);
        strings_add_owned(argv, buffer_take(&word));
    }
}

void language_add_compile_command(const struct program *program, const struct limits *limits,
                                  struct strings *argv)
{
    static const char placeholder[] = "{compile_args}";
    auto_strings struct strings words = {0};
    language_add_words(&program->language->compile, limits, &words);
    if (!strings_contain(&words, placeholder))
        strings_add(&words, placeholder);
    for (size_t i = 0; i < words.count; i++) {
        if (strcmp(words.items[i], placeholder) == 0)
            strings_add_all(argv, &program->compile_args);
        else
            strings_add(argv, words.items[i]);
    }
}

struct limits language_sandbox_limits(const struct program *program)
{
    struct limits limits = program->limits;
    limits.of[LIMIT_PROCESSES] += program->language->installation.own_threads;
    return limits;
}

void language_add_buffering_variables(const struct program *program, struct strings *env)
{
    const struct strings *wanted = &program->language->line_buffered_env;
    for (size_t i = 0; program->line_buffered && i < wanted->count; i++) {
        auto_free char *name = xmemdup(wanted->items[i], strcspn(wanted->items[i], "="));
        if (!variables_get(env, name))
            strings_add(env, wanted->items[i]);
    }
}

void language_describe_command(const struct program *program, bool is_warm,
                               struct command_line *command)
{
    const struct language *language = program->language;
    python_site_add_variables(program->site, &command->env);
    variables_put_all(&command->env, &language->env);
    variables_put_all(&command->env, &program->env);
    language_add_buffering_variables(program, &command->env);
    if (language->large_stack)
        command->stack_bytes = program->limits.of[LIMIT_MEMORY_MB] * MIB;

    if (language->warm_start == WARM_START_PYTHON)
        python_site_set_command(program->site, is_warm, language->file, command);
    else if (language->warm_start == WARM_START_NODE)
        node_set_command(program, command);
    else
        language_add_words(&language->run, &program->limits, &command->argv);
    /* A language that runs on the service's Python gets the environment's in its place. */
    if (program->site && !strcmp(command->argv.items[0], toolchains_python())) {
        free(command->argv.items[0]);
        command->argv.items[0] = xstrdup(SITE_DIRECTORY "/bin/python3");
    }
    strings_add_all(&command->argv, &program->args);
}

/* Replaces the first word with its path in a sandbox. Returns false if it is not there. */
static bool resolve(struct language *language, struct strings *command)
{
    if (!command->count)
        return true;
    char *name = command->items[0];
    const char *fallback = json_text_member(language->fallbacks, name);
    bool is_own_python = !strcmp(name, "python3");
    char *path = is_own_python ? xstrdup(toolchains_python()) : toolchains_find_command(name);
    if (!path && fallback)
        path = toolchains_find_command(fallback);
    if (!path) {
        (void)snprintf(language->installation.missing, sizeof language->installation.missing, "%s",
                       name);
        return false;
    }
    command->items[0] = path;
    free(name);
    return true;
}

/* What a compiler writes does not exist yet, and so cannot be looked up. */
static bool runs_compiler_output(const struct language *language)
{
    const char *name = language->run.items[0];
    return language->executable ||
           (language->compile.count && strchr(name, '/') &&
            (*name != '/' || path_is_within(name, "/tmp") || path_is_within(name, "/workspace")));
}

/* Tools print their version amid other words, and some print it to standard error. */
static void find_version(const struct outcome *outcome, struct installation *installation)
{
    static const char *const patterns[] = {"[0-9]+(\\.[0-9]+)+[[:alnum:]+]*", "[0-9]+"};
    auto_free char *printed = xformat("%s\n%s", buffer_bytes(&outcome->output[STREAM_STDOUT]).data,
                                      buffer_bytes(&outcome->output[STREAM_STDERR]).data);
    bool is_found = false;
    for (size_t i = 0; i < COUNT_OF(patterns) && !is_found; i++) {
        regex_t pattern;
        regmatch_t match;
        if (regcomp(&pattern, patterns[i], REG_EXTENDED) != 0)
            continue;
        is_found = regexec(&pattern, printed, 1, &match, 0) == 0;
        if (is_found)
            (void)snprintf(installation->version, sizeof installation->version, "%.*s",
                           match.rm_eo - match.rm_so, printed + match.rm_so);
        regfree(&pattern);
    }
}

static bool try_in_sandbox(struct language *language)
{
    struct installation *installation = &language->installation;
    struct limits limits = limits_default();
    auto_command struct command_line command = COMMAND_INIT;
    if (language->warm_start == WARM_START_NODE)
        node_add_probe(language, &command.argv);
    else
        language_add_words(&language->version, &limits, &command.argv);
    if (!command.argv.count)
        return true;
    strings_add_all(&command.env, &language->env);
    struct outcome outcome;
    outcome_init(&outcome);
    launch_own(&command, &limits, &outcome);

    bool works = outcome.status == STATUS_SUCCEEDED;
    if (works) {
        find_version(&outcome, installation);
        if (language->warm_start == WARM_START_NODE)
            installation->own_threads = node_own_threads(&outcome);
    } else {
        (void)snprintf(installation->missing, sizeof installation->missing, "%s",
                       basename(command.argv.items[0]));
        log_warning("%s is left out, since %s does not run in a sandbox: %s %.300s", language->name,
                    command.argv.items[0], buffer_bytes(&outcome.error.message).data,
                    buffer_bytes(&outcome.output[STREAM_STDERR]).data);
    }
    outcome_free(&outcome);
    return works;
}

void languages_discover(void)
{
    for (struct language *language = languages_first(); language; language = language->next) {
        language->installation = (struct installation){.version = "unknown"};
        bool is_found = resolve(language, &language->compile) &&
                        (runs_compiler_output(language) || resolve(language, &language->run)) &&
                        resolve(language, &language->version);
        /* A built-in language is often absent, but whoever added a file expects it to work. */
        if (!is_found && language->source)
            log_warning("%s is left out, since sandboxes have no %s. Install it, or name its "
                        "place with --toolchain",
                        language->name, language->installation.missing);
        language->installation.works = is_found && try_in_sandbox(language);
    }
}
