#include "languages/discovery.h"

#include <glob.h>
#include <regex.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/log.h"
#include "host/toolchains.h"
#include "languages/language_command.h"
#include "languages/launch.h"
#include "languages/node.h"
#include "sandbox/layout.h"

/* Replaces the first word with its path in a sandbox. Returns false if it is not there. */
static bool resolve(struct language *language, struct strings *command)
{
    if (!command->count)
        return true;
    char *name = command->items[0];
    const char *fallback = json_text_member(language->fallbacks, name);
    bool is_own_python = !strcmp(name, "python3");
    char *path = is_own_python ? xstrdup(toolchains_python()) : toolchains_find_command(name);
    if (!path && fallback && *fallback != '/')
        path = toolchains_find_command(fallback);
    if (!path)
        path = toolchains_adopt_command(name, fallback);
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

/* Runs the `version` command in a sandbox, and leaves the language out if that fails. */
static void probe(struct language *language, bool is_starting)
{
    struct installation *installation = &language->installation;
    struct limits limits = limits_default();
    auto_command struct command_line command = COMMAND_INIT;
    if (language->warm_start == WARM_START_NODE)
        node_add_probe(language, &command.argv);
    else
        language_add_words(&language->version, &limits, &command.argv);
    if (!command.argv.count) {
        installation->is_probed = true;
        return;
    }
    language_add_variables(language, &limits, &command.env);
    struct outcome outcome;
    outcome_init(&outcome);
    launch_own(&command, &limits, &outcome);

    if (outcome.status == STATUS_SUCCEEDED) {
        find_version(&outcome, installation);
        if (language->warm_start == WARM_START_NODE)
            installation->own_threads = node_own_threads(&outcome);
        installation->is_probed = true;
    } else if (is_starting || outcome.status == STATUS_FAILED) {
        /* Any other end may be due to load, so the next use tries again. */
        installation->works = false;
        (void)snprintf(installation->missing, sizeof installation->missing, "%s",
                       basename(command.argv.items[0]));
        log_warning("%s is left out, since %s does not run in a sandbox: %s %.300s", language->name,
                    command.argv.items[0], buffer_bytes(&outcome.error.message).data,
                    buffer_bytes(&outcome.output[STREAM_STDERR]).data);
    }
    outcome_free(&outcome);
}

static bool is_missing_library(const char *argument)
{
    if (strncmp(argument, "-l", 2) != 0)
        return false;
    auto_free char *pattern =
        xformat("/usr/{.,local}/{lib,lib64,lib/*}/lib%s.{so,a}", argument + 2);
    glob_t found = {0};
    bool is_missing = glob(pattern, GLOB_BRACE, NULL, &found) != 0;
    globfree(&found);
    return is_missing;
}

/* A library that is linked just in case would, where it is missing, fail every build. */
static void drop_missing_libraries(struct language *language)
{
    const char *protocol = NULL;
    json_t *arguments = NULL;
    json_object_foreach(language->protocol_compile_args, protocol, arguments)
    {
        for (size_t i = json_array_size(arguments); i--;)
            if (is_missing_library(json_string_value(json_array_get(arguments, i))))
                (void)json_array_remove(arguments, i);
    }
}

void languages_locate(void)
{
    for (struct language *language = languages_first(); language; language = language->next) {
        struct installation *installation = &language->installation;
        *installation =
            (struct installation){.version = "unknown", .own_threads = language->threads};
        installation->works =
            resolve(language, &language->compile) &&
            (runs_compiler_output(language) || resolve(language, &language->run)) &&
            resolve(language, &language->version);
        drop_missing_libraries(language);
        /* A built-in language is often absent, but whoever added a file expects it to work. */
        if (!installation->works && language->source)
            log_warning("%s is left out, since sandboxes have no %s. Install it, or name its "
                        "place with --toolchain",
                        language->name, installation->missing);
    }
}

static bool needs_probe(const struct language *language)
{
    return language->installation.works && !language->installation.is_probed;
}

void languages_probe_essential(void)
{
    for (struct language *language = languages_first(); language; language = language->next)
        if (needs_probe(language) &&
            (language->warm_start != WARM_START_NONE || language_has_sessions(language) ||
             language->source || toolchains_provide(language_tool(language))))
            probe(language, true);
}

bool language_confirm(const struct language *language)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (needs_probe(language)) {
        LOCK(&lock);
        if (needs_probe(language))
            probe((struct language *)language, false);
    }
    return language_is_installed(language);
}

/* Until a probe has succeeded, another thread's may be writing the version. */
const char *language_version(const struct language *language)
{
    return language->installation.is_probed ? language->installation.version : "unknown";
}

json_t *languages_describe(void)
{
    json_t *list = json_array();
    for (const struct language *language = languages_first(); language; language = language->next) {
        if (!language_confirm(language))
            continue;
        json_t *aliases = json_array();
        for (size_t i = 0; i < language->aliases.count; i++)
            (void)json_array_append_new(aliases, json_string(language->aliases.items[i]));
        (void)json_array_append_new(
            list, json_pack("{s:s, s:o, s:o}", "name", language->name, "version",
                            json_of_text(language_version(language)), "aliases", aliases));
    }
    return list;
}
