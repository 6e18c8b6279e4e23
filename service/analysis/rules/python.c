/* The reply is [STATUS, [FACT…]], as extractor/facts.py writes it. */
#include "analysis/rules/python.h"

#include <limits.h>

#include "analysis/rules/calls.h"
#include "analysis/rules/parser.h"
#include "analysis/rules/script/script.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"

enum { MAX_TOKENS = 100000, MAX_SOURCE_SIZE = 4 * MIB };

static const char *const incomplete_reasons[] = {
    [PYTHON_PARTIAL] = "it is too deep or too involved, so only its tokens were read to the end",
    [PYTHON_UNKNOWN_SYNTAX] =
        "it has syntax that is newer than the rules, so a part of it was read only as tokens",
    [PYTHON_TOO_LARGE] = "it is too large to parse, so only its tokens were read",
    [PYTHON_BAD_REPLY] = "the Python parser gave no answer, so only its tokens were read",
};

static const char *const status_names[] = {"whole", "partial", "syntax", "unknown", NULL};

/* The value that each fact's call returned. Later facts refer to these by position. */
struct results {
    struct value *values;
    size_t count;
};

static const struct value *find_result(const struct results *results, const json_t *position)
{
    json_int_t index = json_is_integer(position) ? json_integer_value(position) : -1;
    return index >= 0 && (size_t)index < results->count ? &results->values[index] : NULL;
}

/* An argument is [KEYWORD, TEXT, ORIGINS]. TEXT may instead be the position of an earlier result,
 * and ORIGINS lists the positions of the results that flowed into it. */
static bool parse_argument(struct scan *scan, const struct results *results, json_t *described,
                           struct argument *ret)
{
    const char *keyword;
    json_t *text, *origins, *origin;
    if (json_unpack(described, "[soo!]", &keyword, &text, &origins) < 0)
        return false;
    const struct value *same = find_result(results, text);
    if (!same && !json_is_string(text))
        return false;
    struct value value = same ? *same : plain_value(scan_text(scan, json_bytes(text)));
    size_t i;
    json_array_foreach(origins, i, origin)
    {
        const struct value *source = find_result(results, origin);
        if (!source)
            return false;
        value.taints |= source->taints & ~TAINT_FILE;
    }
    *ret = (struct argument){*keyword ? keyword : NULL, value};
    return true;
}

/* A fact is [LINE, NAME, ENDLESS, CODE, RECEIVER, ARGUMENT…]. CODE describes the string whose
 * execution made the call, if there is one. */
static bool judge_fact(struct scan *scan, struct results *results, json_t *fact)
{
    enum { FIRST_ARGUMENT = 5 };
    struct call call = {.syntax = SYNTAX_PYTHON};
    struct argument code, receiver;
    json_t *described_code, *described_receiver;
    json_int_t line;
    int endless;
    if (json_unpack(fact, "[Isboo]", &line, &call.name, &endless, &described_code,
                    &described_receiver) < 0 ||
        line < 1 || line > INT_MAX || !parse_argument(scan, results, described_code, &code) ||
        !parse_argument(scan, results, described_receiver, &receiver))
        return false;
    call.receiver = receiver.value;
    for (size_t i = FIRST_ARGUMENT; i < json_array_size(fact); i++) {
        struct argument argument;
        if (!parse_argument(scan, results, json_array_get(fact, i), &argument))
            return false;
        call_add_argument(&call, argument);
    }

    unsigned within = scan->within;
    scan->within |= endless ? WITHIN_ENDLESS_LOOP : 0;
    scan->within |= code.value.taints & TAINT_DECODED ? WITHIN_DECODED : 0;
    scan->within |= code.value.taints & WITHIN_GUARD;
    scan_set_line(scan, (int)line);
    results->values[results->count++] = call_judge(scan, &call);
    scan->within = within;
    return true;
}

enum python_reading python_read_reply(struct scan *scan, struct bytes reply)
{
    json_auto_t *parsed = json_loadb(reply.data, reply.size, JSON_ALLOW_NUL, NULL);
    const char *status;
    json_t *facts;
    if (json_unpack(parsed, "[so!]", &status, &facts) < 0 || !json_is_array(facts))
        return PYTHON_BAD_REPLY;
    auto_free struct value *values = xcalloc(json_array_size(facts) + 1, sizeof *values);
    struct results results = {values, 0};
    for (size_t i = 0; i < json_array_size(facts) && scan_continues(scan); i++)
        if (!judge_fact(scan, &results, json_array_get(facts, i)))
            return PYTHON_BAD_REPLY;
    int index = name_index(status_names, status);
    return index < 0 ? PYTHON_BAD_REPLY : (enum python_reading)index;
}

static enum python_reading parse(struct scan *scan, struct bytes source)
{
    auto_buffer struct buffer reply = {0};
    int r = parser_ask(source, &scan->report->limits, &reply);
    scan->report->overloaded |= r == -EAGAIN;
    if (r < 0)
        return PYTHON_BAD_REPLY;
    return python_read_reply(scan, buffer_bytes(&reply));
}

/* The cost of parsing depends on tokens and not on bytes, so a long literal is cheap. */
static bool is_too_large(struct scan *scan, struct bytes source)
{
    return source.size > MAX_SOURCE_SIZE ||
           (source.size > MAX_TOKENS &&
            script_count_tokens(scan, SYNTAX_PYTHON, scan_text(scan, source)) > MAX_TOKENS);
}

void python_read(struct scan *scan, struct bytes source)
{
    int first_line = scan->line;
    enum python_reading reading =
        is_too_large(scan, source) ? PYTHON_TOO_LARGE : parse(scan, source);
    if (reading == PYTHON_WHOLE)
        return;
    scan->line = first_line;
    scan->report->provisional |= reading == PYTHON_BAD_REPLY;
    if (reading == PYTHON_SYNTAX_ERROR)
        scan->report->unparsed = true;
    else
        scan_note(scan, ACT_NOT_ANALYSED, incomplete_reasons[reading], 0);
    script_read(scan, SYNTAX_PYTHON, scan_text(scan, source));
}
