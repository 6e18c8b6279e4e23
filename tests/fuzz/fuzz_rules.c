/* The tokenisers and decoders of every language, and the Python parser's replies. */
#include "analysis/rules/generic/generic.h"
#include "analysis/rules/python.h"
#include "analysis/rules/script/script.h"
#include "base/clock.h"
#include "base/text.h"
#include "fuzz.h"

/* SYNTAX_COUNT stands for a parser's reply. A `language` that is not NULL is read instead. */
static void judge(int syntax, const struct language *language, struct bytes input)
{
    static const struct program program;
    struct report report = {.limits = {NEVER, NEVER}, .is_close = input.size % 2};
    struct scan scan;
    scan_begin(&scan, &program, NULL, &report);
    if (language)
        generic_read(&scan, language, input);
    else if (syntax == SYNTAX_COUNT)
        (void)python_read_reply(&scan, input);
    else if (syntax == SYNTAX_PYTHON)
        script_read(&scan, syntax, input.data);
    else
        scan_source(&scan, syntax, input);
    scan_end(&scan);

    struct opinion opinion;
    report_conclude(&report, &opinion);
    must(utf8_is_valid(bytes_of(opinion.reason)));
    must_be_sendable(opinion.findings);
    json_decref(opinion.findings);
}

FUZZ(input)
{
    for (int syntax = 0; syntax <= SYNTAX_COUNT; syntax++)
        judge(syntax, NULL, input);
    for (const struct language *language = languages_first(); language; language = language->next)
        if (!language->has_rules)
            judge(0, language, input);
}
