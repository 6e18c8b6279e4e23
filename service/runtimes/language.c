#include "runtimes/language.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/log.h"
#include "runtimes/execute.h"
#include "runtimes/language_table.h"
#include "runtimes/node.h"
#include "runtimes/python_site.h"
#include "runtimes/toolchains.h"

static struct installation installations[LANGUAGE_COUNT];

static void set_python_command(const struct program *program, bool is_warm,
                               struct command_line *command)
{
    python_site_set_command(program->site, is_warm, "main.py", command);
}

void language_unbuffer_python(const struct program *program, struct strings *env)
{
    if (program->line_buffered && !variables_get(env, "PYTHONUNBUFFERED"))
        variables_set(env, "PYTHONUNBUFFERED", "1");
}

static void set_bash_command(const struct program *program, __attribute__((unused)) bool is_warm,
                             struct command_line *command)
{
    strings_add(&command->argv, installations[LANGUAGE_BASH].command);
    strings_add(&command->argv, "main.sh");
    language_unbuffer_python(program, &command->env);
}

static void set_compiled_command(const struct program *program,
                                 __attribute__((unused)) bool is_warm, struct command_line *command)
{
    strings_add(&command->argv, "./main");
    command->stack_bytes = program->limits.of[LIMIT_MEMORY_MB] * MIB;
}

#define COMPILE(source)                                                          \
    {                                                                            \
        "-O2", "-pipe", "-pthread", "-I.", source, "-o", COMPILED_PROGRAM, "-lm" \
    }

static const struct language_row rows[LANGUAGE_COUNT] = {
    [LANGUAGE_PYTHON] = {"python",
                         "main.py",
                         {"python3", "py"},
                         .probe = {"--version"},
                         .set_command = set_python_command},
    [LANGUAGE_JAVASCRIPT] = {"javascript",
                             "main.js",
                             {"js", "node", "nodejs"},
                             {"node", "nodejs"},
                             .probe = NODE_PROBE,
                             .set_command = node_set_command,
                             .suits_standby = node_suits_standby},
    [LANGUAGE_BASH] = {"bash",
                       "main.sh",
                       {"sh", "shell"},
                       {"bash"},
                       .probe = {"-c", "echo \"${BASH_VERSION%%(*}\""},
                       .set_command = set_bash_command,
                       .strips_carriage_returns = true},
    [LANGUAGE_C] = {"c",
                    "main.c",
                    {NULL},
                    {"gcc", "cc"},
                    {"-dumpfullversion", "-dumpversion"},
                    COMPILE("main.c"),
                    set_compiled_command},
    [LANGUAGE_CPP] = {"cpp",
                      "main.cpp",
                      {"c++"},
                      {"g++", "c++"},
                      {"-dumpfullversion", "-dumpversion"},
                      COMPILE("main.cpp"),
                      set_compiled_command},
};

const struct language_row *language_row(enum language language)
{
    return &rows[language];
}

const struct installation *language_installation(enum language language)
{
    return &installations[language];
}

const char *language_name(enum language language)
{
    return rows[language].name;
}

const char *language_main_file(enum language language)
{
    return rows[language].main_file;
}

bool language_is_installed(enum language language)
{
    return installations[language].command != NULL;
}

bool language_find(const char *name, enum language *ret)
{
    for (int language = 0; language < LANGUAGE_COUNT; language++) {
        bool matches = !strcasecmp(name, rows[language].name);
        for (const char *const *alias = rows[language].aliases; *alias; alias++)
            matches |= !strcasecmp(name, *alias);
        if (matches) {
            *ret = language;
            return true;
        }
    }
    return false;
}

json_t *languages_describe(void)
{
    json_t *list = json_array();
    for (int language = 0; language < LANGUAGE_COUNT; language++) {
        if (!language_is_installed(language))
            continue;
        json_t *aliases = json_array();
        for (const char *const *alias = rows[language].aliases; *alias; alias++)
            (void)json_array_append_new(aliases, json_string(*alias));
        (void)json_array_append_new(
            list, json_pack("{s:s, s:o, s:o}", "name", rows[language].name, "version",
                            json_of_text(installations[language].version), "aliases", aliases));
    }
    return list;
}

struct limits language_sandbox_limits(const struct program *program)
{
    struct limits limits = program->limits;
    limits.of[LIMIT_PROCESSES] += installations[program->language].own_threads;
    return limits;
}

void language_describe_command(const struct program *program, bool is_warm,
                               struct command_line *command)
{
    python_site_add_variables(program->site, &command->env);
    variables_put_all(&command->env, &program->env);
    rows[program->language].set_command(program, is_warm, command);
    strings_add_all(&command->argv, &program->args);
}

struct buffer language_main_text(enum language language, struct bytes code)
{
    struct buffer text = {0};
    for (const char *end; rows[language].strips_carriage_returns && code.size &&
                          (end = memmem(code.data, code.size, "\r\n", 2));) {
        buffer_add(&text, code.data, (size_t)(end - code.data));
        code = bytes_after(code, (size_t)(end - code.data) + 1);
    }
    buffer_add(&text, code.data, code.size);
    return text;
}

static char *find_command(const struct language_row *row)
{
    char *found = row->commands[0] ? NULL : xstrdup(toolchains_python());
    for (const char *const *name = row->commands; *name && !found; name++)
        found = toolchains_find_command(*name);
    return found;
}

static void discover(const struct language_row *row, struct installation *installation)
{
    auto_free char *path = find_command(row);
    if (!path)
        return;
    auto_command struct command_line command = COMMAND_INIT;
    strings_add(&command.argv, path);
    for (const char *const *word = row->probe; *word; word++)
        strings_add(&command.argv, *word);
    struct limits limits = limits_standard();
    struct outcome outcome;
    outcome_init(&outcome);
    execute_own(&command, &limits, &outcome);

    const char *printed = buffer_bytes(&outcome.output[STREAM_STDOUT]).data;
    printed += strcspn(printed, "0123456789");
    int size = (int)strcspn(printed, " \n");
    if (outcome.status == STATUS_SUCCEEDED && size) {
        (void)snprintf(installation->version, sizeof installation->version, "%.*s", size, printed);
        installation->own_threads = (int)strtol(printed + size, NULL, 10);
        installation->command = TAKE(path);
    } else {
        log_warning("%s is left out, since %s does not run in a sandbox: %s %.300s", row->name,
                    path, json_bytes(json_object_get(outcome.error, "message")).data,
                    buffer_bytes(&outcome.output[STREAM_STDERR]).data);
    }
    outcome_free(&outcome);
}

void languages_discover(void)
{
    for (int language = 0; language < LANGUAGE_COUNT; language++)
        discover(&rows[language], &installations[language]);
}

void languages_forget(void)
{
    for (int language = 0; language < LANGUAGE_COUNT; language++)
        free(TAKE(installations[language].command));
}
