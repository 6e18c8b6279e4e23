#include "runtimes/node.h"

#include <inttypes.h>
#include <regex.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "runtimes/language_table.h"

/* Node tells an ES module by its syntax from 20.19 and 22.7 on. Some before that can be told. */
static bool must_be_told_of_modules(void)
{
    char *rest = NULL;
    long major = strtol(language_installation(LANGUAGE_JAVASCRIPT)->version, &rest, 10);
    long minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
    return (major == 18 && minor >= 19) || (major == 20 && minor >= 10 && minor < 19) ||
           major == 21 || (major == 22 && minor < 7);
}

/* A static import or export, or an await on an unindented line that opens no function. */
static bool looks_like_module(struct bytes code)
{
    static const char pattern[] =
        "^[ \t]*(import[ \t]*[{*\"']|import[ \t]+[[:alpha:]_$]|export[ \t{])"
        "|import\\.meta"
        "|^(await|for await)[ (]"
        "|^[[:alpha:]][^>{\"'`/]*[ (=]await[ (]"
        "|^(const|let|var) [{[][^>\"'`/]*= *await[ (]";
    regex_t expression;
    if (regcomp(&expression, pattern, REG_EXTENDED | REG_NEWLINE | REG_NOSUB) != 0)
        return false;
    auto_free char *text = xmemdup(code.data, code.size);
    bool matches = regexec(&expression, text, 0, NULL, 0) == 0;
    regfree(&expression);
    return matches;
}

static bool needs_module_flag(const struct program *program)
{
    return must_be_told_of_modules() && looks_like_module(program->code);
}

static bool reads_process_clock(struct bytes source)
{
    return bytes_contain(source, "uptime") || bytes_contain(source, "performance");
}

bool node_suits_standby(const struct program *program)
{
    for (size_t i = 0; i < program->file_count; i++) {
        const struct input_file *file = &program->files[i];
        /* A started Node has looked for this one, and remembers that there is none. */
        if (!strcmp(file->path, "package.json") || reads_process_clock(file->content))
            return false;
    }
    return !reads_process_clock(program->code) && !needs_module_flag(program);
}

void node_set_command(const struct program *program, __attribute__((unused)) bool is_warm,
                      struct command_line *command)
{
    strings_add(&command->argv, language_installation(LANGUAGE_JAVASCRIPT)->command);
    strings_add(&command->argv, NODE_SETUP);
    /* V8 would size its heap by the host's memory, and collect garbage too late. */
    strings_add_owned(&command->argv, xformat("--max-old-space-size=%" PRId64,
                                              program->limits.of[LIMIT_MEMORY_MB]));
    if (needs_module_flag(program))
        strings_add(&command->argv, "--experimental-default-type=module");
    strings_add(&command->argv, "main.js");
}
