#include "languages/language_command.h"

#include <inttypes.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "exec/tool_server.h"
#include "host/system_root.h"
#include "host/toolchains.h"
#include "languages/installers.h"
#include "languages/java.h"
#include "languages/node.h"
#include "languages/python_site.h"
#include "languages/sources.h"

extern const struct asset runtime_assets[];

void languages_describe_root(struct rootfs_spec *rootfs)
{
    system_root_describe(rootfs);
    for (const struct language *language = languages_first(); language; language = language->next)
        for (size_t i = 0; language_is_installed(language) && i < language->system_files.count; i++)
            system_root_show(rootfs, language->system_files.items[i]);
    system_root_add_assets(rootfs, runtime_assets);
    rootfs_spec_add(rootfs, ENTRY_LINK, RUNTIME_DIRECTORY "/python/_cordon/native.so",
                    bytes_of("../../native.so"));
    installers_describe(rootfs);
}

/* Replaces the placeholders for numbers, each of which may stand anywhere in a word. */
static char *fill_numbers(const char *text, const struct limits *limits, bool large_stack)
{
    enum { RUNTIME_MB = 32, MAX_STACK_MB = 1024 };
    int64_t memory_mb = limits->of[LIMIT_MEMORY_MB];
    const struct {
        const char *placeholder;
        int64_t value;
    } numbers[] = {
        {"{memory_mb}", memory_mb},
        /* A collector must start work while there is still room for its own tables and code. */
        {"{heap_mb}", MAX(memory_mb / 2, memory_mb - memory_mb / 16 - RUNTIME_MB)},
        {"{stack_mb}", MIN(large_stack ? memory_mb : memory_mb / 4, MAX_STACK_MB)},
    };
    struct buffer word = {0};
    while (*text) {
        size_t i = 0;
        while (i < COUNT_OF(numbers) && !bytes_start_with(bytes_of(text), numbers[i].placeholder))
            i++;
        if (i < COUNT_OF(numbers))
            buffer_format(&word, "%" PRId64, numbers[i].value);
        else
            buffer_add(&word, text, 1);
        text += i < COUNT_OF(numbers) ? strlen(numbers[i].placeholder) : 1;
    }
    return word.size ? buffer_take(&word) : xstrdup("");
}

void language_add_words(const struct strings *words, const struct limits *limits,
                        struct strings *argv)
{
    for (size_t i = 0; i < words->count; i++)
        strings_add_owned(argv, fill_numbers(words->items[i], limits, false));
}

void language_add_variables(const struct language *language, const struct limits *limits,
                            struct strings *env)
{
    auto_strings struct strings filled = {0};
    language_add_words(&language->env, limits, &filled);
    variables_put_all(env, &filled);
}

static bool has_large_stack(const struct program *program)
{
    return program->large_stack || program->language->large_stack;
}

static void add_program_word(const struct program *program, const char *word,
                             const struct limits *limits, struct strings *argv)
{
    if (strcmp(word, "{sources}") == 0)
        sources_add_paths(program, argv);
    else if (strcmp(word, "{main_class}") == 0)
        strings_add_owned(argv, java_main_class(program));
    else
        strings_add_owned(
            argv, fill_numbers(sources_rename(program, word), limits, has_large_stack(program)));
}

/* Some compilers refuse an option that is given twice, so "--edition=2021" yields to the caller's.
 */
static bool is_overridden(const char *word, const struct strings *compile_args)
{
    size_t size = strcspn(word, "=");
    for (size_t i = 0; word[size] && !strncmp(word, "--", 2) && i < compile_args->count; i++) {
        const char *argument = compile_args->items[i];
        if (strcspn(argument, "=") == size && !strncmp(argument, word, size))
            return true;
    }
    return false;
}

void language_add_compile_command(const struct program *program, const struct limits *limits,
                                  struct strings *argv)
{
    static const char placeholder[] = "{compile_args}";
    const struct strings *words = &program->language->compile;
    if (program->compile_script) {
        strings_add(argv, language_tool(program->language));
        strings_add_owned(argv, xformat("./%s", program->compile_script));
        return;
    }
    for (size_t i = 0; i < words->count; i++) {
        if (strcmp(words->items[i], placeholder) == 0)
            strings_add_all(argv, &program->compile_args);
        else if (!is_overridden(words->items[i], &program->compile_args))
            add_program_word(program, words->items[i], limits, argv);
    }
    if (!strings_contain(words, placeholder))
        strings_add_all(argv, &program->compile_args);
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
    language_add_variables(language, &program->limits, &command->env);
    variables_put_all(&command->env, &program->env);
    language_add_buffering_variables(program, &command->env);
    tools_add_variable(program->tools, &command->env);
    /* Each thread maps a stack of this size, which the kernel refuses if it is far too large. */
    int64_t memory_mb = program->limits.of[LIMIT_MEMORY_MB];
    if (!language->fixed_stack && (program->stack_mb || has_large_stack(program)))
        command->stack_bytes =
            (program->stack_mb ? MIN(program->stack_mb, memory_mb) : memory_mb) * MIB;

    if (language->warm_start == WARM_START_PYTHON)
        python_site_set_command(program->site, is_warm, sources_rename(program, language->file),
                                command);
    else if (language->warm_start == WARM_START_NODE)
        node_set_command(program, command);
    else
        for (size_t i = 0; i < language->run.count; i++)
            add_program_word(program, language->run.items[i], &program->limits, &command->argv);
    /* A language that runs on the service's Python gets the environment's in its place. */
    if (program->site && !strcmp(command->argv.items[0], toolchains_python())) {
        free(command->argv.items[0]);
        command->argv.items[0] = xstrdup(SITE_DIRECTORY "/bin/python3");
    }
    strings_add_all(&command->argv, &program->args);
}
