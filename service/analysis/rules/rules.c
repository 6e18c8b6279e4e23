#include "analysis/rules/rules.h"

#include "analysis/rules/acts.h"
#include "analysis/rules/generic/generic.h"
#include "analysis/rules/parser.h"
#include "base/cleanup.h"
#include "base/clock.h"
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

/* With a NULL `syntax`, the source is in the program's language, which has no rules. */
static void judge_source(const struct program *program, const struct input_file *source,
                         const enum syntax *syntax, struct report *report)
{
    struct scan scan;
    scan_begin(&scan, program, source->path, report);
    if (syntax)
        scan_source(&scan, *syntax, source->content);
    else
        generic_read(&scan, program->language, source->content);
    scan_end(&scan);
}

bool rules_judge(const struct program *program, struct opinion *ret)
{
    struct report report = {.limits = {clock_us(CLOCK_THREAD_CPUTIME_ID) + CPU_LIMIT_US,
                                       deadline_in_ms(WALL_LIMIT_MS)}};
    const struct language *language = program->language;
    const enum syntax *own = language->has_rules ? &language->rules : NULL;
    report.language_without_rules = own ? NULL : language->name;
    judge_source(program, &(struct input_file){NULL, program->code}, own, &report);
    for (size_t i = 0; i < program->file_count; i++) {
        enum syntax syntax;
        if (sources_include(language, program->files[i].path))
            judge_source(program, &program->files[i], own, &report);
        else if (rules_source_syntax(&program->files[i], &syntax))
            judge_source(program, &program->files[i], &syntax, &report);
    }
    report_conclude(&report, ret);
    return !report.provisional;
}
