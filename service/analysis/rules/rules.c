/* A program is read once or twice. The first reading takes every branch, and knows nothing of the
 * standard input, arguments and variables. That is quick, and settles nearly every program.
 *
 * The close reading follows if the first would block, or if an act is left open and the program has
 * inputs that could fill it in. It knows the inputs, and works out which code is really reached. */
#include "analysis/rules/rules.h"

#include "analysis/rules/acts.h"
#include "analysis/rules/generic/generic.h"
#include "analysis/rules/inputs.h"
#include "analysis/rules/parser.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "languages/sources.h"

enum { CPU_LIMIT_US = 10 * 1000 * 1000, WALL_LIMIT_MS = 120 * 1000 };

static const char *const source_patterns[SYNTAX_COUNT] = {
    [SYNTAX_PYTHON] = "*.py *.pyw",
    [SYNTAX_JAVASCRIPT] = "*.js *.mjs *.cjs *.ts *.mts *.cts *.tsx",
    [SYNTAX_BASH] = "*.sh *.bash",
    [SYNTAX_C] = "*.c *.h",
    [SYNTAX_CPP] = "*.cpp *.cc *.cxx *.hpp *.hh",
};

const char *rules_version(void)
{
    return RULES_VERSION;
}

int rules_start(struct error *err)
{
    return parser_start(err);
}

void rules_stop(void)
{
    parser_stop();
}

bool rules_source_syntax(const struct input_file *file, enum syntax *ret)
{
    for (enum syntax syntax = 0; syntax < SYNTAX_COUNT; syntax++) {
        if (matches_one_of(file->path, source_patterns[syntax])) {
            *ret = syntax;
            return true;
        }
    }
    return script_syntax(file->content, ret);
}

/* An interpreter or a tool loads these without being told to. */
static const char automatic_files[] = "*sitecustomize.py *usercustomize.py *.git/hooks/*";

struct subject {
    const struct program *program;
    void (*read)(struct scan *scan, const void *context);
    const void *context;
};

static void read_in_own_language(struct scan *scan, struct bytes source)
{
    const struct language *language = scan->program->language;
    if (language->has_rules)
        scan_source(scan, language->rules, source);
    else
        generic_read(scan, language, source);
}

static void read_code(struct scan *scan, __attribute__((unused)) const void *context)
{
    const struct language *language = scan->program->language;
    scan->report->language_without_rules = language->has_rules ? NULL : language->name;
    scan->shares_functions = scan->program->is_session_call;
    read_in_own_language(scan, scan->program->code);
}

static void judge_file(const struct program *program, struct file_use *use, bool is_idle,
                       struct report *report)
{
    struct scan scan;
    enum syntax syntax;
    use->is_judged = true;
    scan_begin(&scan, program, use->file->path, report);
    scan.arguments = scan.input = unknown_value(0);
    scan.shares_functions = true;
    scan.flow.is_stopped = is_idle;
    scan.within = is_idle ? WITHIN_IDLE_FILE : 0;
    struct bytes source = utf8_without_bom(use->file->content);
    if (sources_include(program->language, use->file->path))
        read_in_own_language(&scan, source);
    else if (rules_source_syntax(use->file, &syntax))
        scan_source(&scan, syntax, source);
    scan_end(&scan);
}

/* Marks the files that the language's own commands may run. */
static void mark_built_files(const struct program *program, struct input_files *files)
{
    for (size_t i = 0; i < program->compile_args.count; i++) {
        const char *word = program->compile_args.items[i];
        files->any_may_run |= *word != '-' || matches_one_of(word, "-i* --i* -Wp*");
    }
    const struct language *language = program->language;
    for (size_t i = 0; i < program->file_count; i++) {
        const char *path = program->files[i].path;
        files->uses[i].may_run =
            sources_include(language, path) || matches_one_of(path, automatic_files) ||
            strings_contain(&language->run, path) || strings_contain(&language->compile, path) ||
            (program->compile_script && strcmp(path, program->compile_script) == 0);
    }
}

/* Whether a variable of the request tells an interpreter to load a file. */
static bool env_loads_files(const struct program *program, struct report *report)
{
    static const char *const loaders[] = {"BASH_ENV", "NODE_OPTIONS", "PYTHONPATH"};
    report->reads_inputs = true;
    for (size_t i = 0; i < COUNT_OF(loaders); i++)
        if (variables_get(&program->env, loaders[i]))
            return true;
    return false;
}

/* Judges the files that were not followed from the code. Each may run others in its turn. */
static void judge_files(const struct program *program, struct report *report)
{
    struct input_files *files = report->files;
    struct file_use *end = files->uses + program->file_count;
    enum syntax syntax;
    for (bool found = true; found;) {
        found = false;
        for (struct file_use *use = files->uses; use < end; use++) {
            bool may_run =
                use->may_run || files->any_may_run || (!report->is_close && !use->is_followed);
            if (may_run && !use->is_judged) {
                judge_file(program, use, false, report);
                found = true;
            }
        }
    }
    for (struct file_use *use = files->uses; use < end; use++)
        if (!use->is_judged && !use->is_followed && rules_source_syntax(use->file, &syntax))
            judge_file(program, use, !env_loads_files(program, report), report);
}

static void read_subject(const struct subject *subject, struct report *report)
{
    const struct program *program = subject->program;
    struct input_files files;
    if (program->file_count && subject->read == read_code) {
        report->files = &files;
        input_files_begin(&files, program);
        mark_built_files(program, &files);
    }
    struct scan scan;
    scan_begin(&scan, program, NULL, report);
    if (subject->read != read_code)
        scan.arguments = scan.input = unknown_value(0);
    subject->read(&scan, subject->context);
    scan_end(&scan);
    if (report->files) {
        judge_files(program, report);
        input_files_end(TAKE(report->files));
    }
}

/* Where the two agree the first is kept, since it quotes no input and so serves more requests. */
static bool overrules(const struct report *close, const struct report *first)
{
    /* Code is often judged without the input that it is meant for. A path that is built from no
     * input at all may be "/", which says nothing against it. */
    if (report_action(close) >= report_action(first))
        return report_action(close) > report_action(first) && !close->lacks_input;
    return !close->is_doubtful && report_explains(close, first);
}

enum validity rules_judge_acts(const struct program *program,
                               void (*read)(struct scan *scan, const void *context),
                               const void *context, struct opinion *ret)
{
    const struct subject subject = {program, read, context};
    struct report first = {.limits = {clock_us(CLOCK_THREAD_CPUTIME_ID) + CPU_LIMIT_US,
                                      deadline_in_ms(WALL_LIMIT_MS)}};
    read_subject(&subject, &first);
    bool has_inputs = first.reads_inputs || program->file_count;
    if (first.provisional ||
        (report_action(&first) != ACTION_BLOCK && !(first.has_open_act && has_inputs))) {
        report_conclude(&first, ret);
        return first.provisional ? VALID_ONCE : VALID_FOR_PROGRAM;
    }
    auto_free struct report *close = NEW(struct report);
    close->limits = first.limits;
    close->is_close = true;
    read_subject(&subject, close);
    report_conclude(overrules(close, &first) ? close : &first, ret);
    report_discard(&first);
    report_discard(close);
    if (close->provisional)
        return VALID_ONCE;
    return close->reads_inputs ? VALID_FOR_INPUTS : VALID_FOR_PROGRAM;
}

enum validity rules_judge(const struct program *program, struct opinion *ret)
{
    return rules_judge_acts(program, read_code, NULL, ret);
}
