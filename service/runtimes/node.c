#include "runtimes/node.h"

#include "base/alloc.h"
#include "base/config.h"
#include "runtimes/language_command.h"
#include "runtimes/launch.h"
#include "runtimes/system_root.h"

#define NODE_SETUP "--require=" RUNTIME_DIRECTORY "/node/setup.js"

/* These versions have the flag, and either do not look at a program's syntax or, like 20.19,
 * overlook `f(await g())`. */
static bool must_be_told_of_modules(const struct language *language)
{
    char *rest = NULL;
    long major = strtol(language->installation.version, &rest, 10);
    long minor = *rest ? strtol(rest + 1, NULL, 10) : 0;
    return (major == 18 && minor >= 19) || (major == 20 && minor >= 10 && minor <= 19) ||
           major == 21 || (major == 22 && minor < 7);
}

bool node_needs_module_flag(const struct program *program, const struct run_observer *observer)
{
    /* A keyword cannot be spelled in another way, so code without these needs no parser. */
    struct bytes code = program->code;
    if (!must_be_told_of_modules(program->language) ||
        !(bytes_contain(code, "import") || bytes_contain(code, "export") ||
          bytes_contain(code, "await")))
        return false;

    /* The check is a program like any other, so a prestarted Node can run it. It takes no more
     * memory than the job holds. */
    struct program check = {.language = program->language,
                            .code = bytes_of("require('" RUNTIME_DIRECTORY "/node/is_module.js')"),
                            .limits = config.default_limits};
    check.limits.of[LIMIT_MEMORY_MB] = program->limits.of[LIMIT_MEMORY_MB];
    struct run_observer quiet = {.cancel_fd = observer->cancel_fd};
    auto_seat struct seat seat = {0};
    __attribute__((cleanup(outcome_free))) struct outcome outcome;
    outcome_init(&outcome);
    launch(&(struct launch){.program = &check,
                            .files = &(struct input_file){check.language->file, check.code},
                            .file_count = 1,
                            .execution = {code, false, &check.limits, &quiet}},
           &seat, &outcome);
    return bytes_equal(buffer_bytes(&outcome.output[STREAM_STDOUT]), bytes_of("module\n"));
}

void node_add_module_flag(struct command_line *command)
{
    auto_strings struct strings words = command->argv;
    command->argv = (struct strings){0};
    for (size_t i = 0; i < words.count; i++) {
        strings_add(&command->argv, words.items[i]);
        if (!i)
            strings_add(&command->argv, "--experimental-default-type=module");
    }
}

/* A prestarted Node's clocks are right, but they count its wait. A program that names them starts
 * cold, so that what it prints as its running time is its own. */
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
    return !reads_process_clock(program->code);
}

void node_set_command(const struct program *program, struct command_line *command)
{
    auto_strings struct strings words = {0};
    language_add_words(&program->language->run, &program->limits, &words);
    strings_add(&command->argv, words.items[0]);
    strings_add(&command->argv, NODE_SETUP);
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
