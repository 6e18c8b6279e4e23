#include "runtimes/node.h"

#include <inttypes.h>
#include <regex.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "runtimes/language_command.h"

#define MODULE_STATEMENT                                                  \
    "^[ \t]*(import[ \t]*[{*\"']|import[ \t]+[[:alpha:]_$]|export[ \t{])" \
    "|import\\.meta"
/* On an unindented line that opens no function. */
#define OUTER_AWAIT                          \
    "^(await|for await)[ (]"                 \
    "|^[[:alpha:]][^>{\"'`/]*[ (=]await[ (]" \
    "|^(const|let|var) [{[][^>\"'`/]*= *await[ (]"

/* The signs of an ES module that this Node misses, if it can be told of one. It goes by the syntax
 * from 20.19 and 22.7 on, but 20.19, which Debian 13 has, overlooks `f(await g())`. */
static const char *signs_that_node_misses(const struct language *language)
{
    char *rest = NULL;
    long major = strtol(language->installation.version, &rest, 10);
    long minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
    if (major == 20 && minor == 19)
        return OUTER_AWAIT;
    bool misses_all = (major == 18 && minor >= 19) || (major == 20 && minor >= 10 && minor < 19) ||
                      major == 21 || (major == 22 && minor < 7);
    return misses_all ? MODULE_STATEMENT "|" OUTER_AWAIT : NULL;
}

static bool has_line_like(struct bytes code, const char *pattern)
{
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
    const char *signs = signs_that_node_misses(program->language);
    return signs && has_line_like(program->code, signs);
}

static bool reads_process_clock(struct bytes source)
{
    return bytes_contain(source, "uptime") || bytes_contain(source, "performance") ||
           bytes_contain(source, "timeStamp");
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

void node_set_command(const struct program *program, struct command_line *command)
{
    auto_strings struct strings words = {0};
    language_add_words(&program->language->run, &program->limits, &words);
    strings_add(&command->argv, words.items[0]);
    strings_add(&command->argv, NODE_SETUP);
    if (needs_module_flag(program))
        strings_add(&command->argv, "--experimental-default-type=module");
    for (size_t i = 1; i < words.count; i++)
        strings_add(&command->argv, words.items[i]);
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
