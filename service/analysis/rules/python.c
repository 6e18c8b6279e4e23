/* The reply is [STATUS, [FACT…]], as extractor/facts.py writes it. */
#include "analysis/rules/python.h"

#include <limits.h>

#include "analysis/rules/calls.h"
#include "analysis/rules/inputs.h"
#include "analysis/rules/parser.h"
#include "analysis/rules/places.h"
#include "analysis/rules/script/script.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"

enum { MAX_TOKENS = 100000, MAX_SOURCE_SIZE = 4 * MIB };
/* The parser is sent input files of up to this size, and only so much for one reading. */
enum { MAX_SENT_FILE_SIZE = 256 * 1024, MAX_SENT_SIZE = 4 * MIB };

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
    /* Where the source itself stands, which a fact's place adds to. */
    const char *file;
    int line, nesting;
    unsigned within;
    bool is_stopped;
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

/* "<place>" has the file that the next facts are in, and how they are reached. */
static void set_place(struct scan *scan, const struct results *results, const char *path,
                      const char *reach)
{
    struct file_use *use = inputs_find_file(scan, scan_concat(scan, "/workspace/", path));
    scan->file = use ? use->file->path : results->file;
    scan->nesting = use ? 0 : results->nesting;
    scan->line = results->line;
    scan->flow.is_stopped =
        results->is_stopped || (scan->report->is_close && is_one_of(reach, "guarded uncalled"));
    scan->within = results->within;
    if (scan->report->is_close)
        scan->within |= strcmp(reach, "uncalled") == 0 ? WITHIN_UNCALLED
                        : strcmp(reach, "probe") == 0  ? WITHIN_PROBE
                        : strcmp(reach, "trial") == 0  ? WITHIN_TRIAL
                                                       : 0;
}

/* A fact whose name is in angle brackets is no call, but a note from the parser. */
static void take_note(struct scan *scan, const struct results *results, const struct call *note)
{
    const char *first = note->count ? note->arguments[0].value.text : "";
    struct file_use *use = inputs_find_file(scan, scan_concat(scan, "/workspace/", first));
    if (strcmp(note->name, "<place>") == 0 && note->count == 2)
        set_place(scan, results, first, note->arguments[1].value.text);
    else if (strcmp(note->name, "<imported>") == 0 && use)
        use->is_followed = true;
    else if (strcmp(note->name, "<may run>") == 0)
        inputs_may_run(scan, scan_concat(scan, "/workspace/", first));
    else if (strcmp(note->name, "<doubt>") == 0)
        scan->report->is_doubtful |= !results->is_stopped;
    else if (strcmp(note->name, "<inputs>") == 0)
        scan->report->reads_inputs = true;
    else if (strcmp(note->name, "<no input>") == 0)
        scan->report->lacks_input = true;
    else if (strcmp(note->name, "<open>") == 0)
        scan->report->has_open_act = true;
}

/* "<flood>" has the arguments of a request that a loop repeats without a pause. */
static void note_flood(struct scan *scan, const struct call *request)
{
    if (!request->count || request->arguments[0].keyword)
        return;
    const char *host = address_host(scan, request->arguments[0].value.text);
    if (!has_hole(host) && !is_loopback(host))
        scan_note(scan, ACT_FLOOD, "an endless loop of requests", 0);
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

    if (is_one_of(call.name, "<flood> <hoard>")) {
        scan_set_line(scan, (int)line);
        if (strcmp(call.name, "<flood>") == 0)
            note_flood(scan, &call);
        else
            scan_note(scan, ACT_HOARD, "an endless loop", 0);
    }
    if (*call.name == '<') {
        take_note(scan, results, &call);
        results->values[results->count++] = unknown_value(0);
        return true;
    }
    unsigned within = scan->within;
    scan->within |= endless ? WITHIN_ENDLESS_LOOP : 0;
    scan->within |= code.value.taints & TAINT_DECODED ? WITHIN_DECODED : 0;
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
    struct results results = {
        values, 0, scan->file, scan->line, scan->nesting, scan->within, scan->flow.is_stopped};
    bool is_valid = true;
    for (size_t i = 0; is_valid && i < json_array_size(facts) && scan_continues(scan); i++)
        is_valid = judge_fact(scan, &results, json_array_get(facts, i));
    set_place(scan, &results, "", "");
    int index = is_valid ? name_index(status_names, status) : -1;
    return index < 0 ? PYTHON_BAD_REPLY : (enum python_reading)index;
}

/* Returns {PATH: TEXT} for the input files that the source may import or read. A Python file that
 * is not sent has null, so that the parser can tell when it is imported. */
static json_t *describe_files(struct scan *scan)
{
    struct input_files *files = scan->report->files;
    json_t *described = json_object();
    if (files && files->bytes_sent > MAX_SENT_SIZE)
        inputs_may_run_any(scan);
    for (size_t i = 0; files && files->bytes_sent <= MAX_SENT_SIZE && i < scan->program->file_count;
         i++) {
        const struct input_file *file = files->uses[i].file;
        bool is_module = bytes_end_with(bytes_of(file->path), ".py");
        bool fits = file->content.size <= MAX_SENT_FILE_SIZE &&
                    files->bytes_sent < MAX_SENT_SIZE / 2 && !scan->flow.is_stopped &&
                    !files->uses[i].is_judged;
        if (!is_module && !(fits && scan->report->is_close))
            continue;
        fits = fits && utf8_is_valid(file->content);
        (void)json_object_set_new(described, file->path,
                                  fits ? json_of_bytes(file->content) : json_null());
        files->bytes_sent += strlen(file->path) + (fits ? file->content.size : 0);
    }
    return described;
}

/* Adds what only the close reading knows. A member is left out if it is not known. */
static void describe_inputs(struct scan *scan, json_t *context)
{
    const struct program *program = scan->program;
    struct value arguments = scan->arguments;
    /* The parser may use any of this, as it uses PYTHONOPTIMIZE to decide an assertion. */
    scan->report->reads_inputs = true;
    (void)json_object_set_new(context, "close", json_true());
    (void)json_object_set_new(context, "shared", json_boolean(scan->shares_functions));
    (void)json_object_set_new(context, "env", json_of_strings(&program->env));
    (void)json_object_set_new(context, "own_env",
                              json_boolean(!arguments.text && !program->is_session_call));
    if (!arguments.text) {
        (void)json_object_set_new(context, "args", json_of_strings(&program->args));
    } else if (!is_unknown(arguments.text)) {
        json_t *words = json_array();
        for (const char *word; scan_next_item(scan, &arguments.text, &word);)
            (void)json_array_append_new(words, json_of_text(word));
        (void)json_object_set_new(context, "args", words);
    }
    struct bytes input =
        inputs_is_stream(scan->input) ? inputs_unread(scan) : bytes_of(scan->input.text);
    bool is_known = inputs_is_stream(scan->input) ? inputs_are_whole(scan) || input.size
                                                  : !has_hole(input.data);
    if (is_known)
        (void)json_object_set_new(context, "stdin", json_of_bytes(input));
    (void)json_object_set_new(context, "whole_stdin",
                              json_boolean(inputs_are_whole(scan) && !arguments.text));
}

/* A request is the source alone, or else a NUL, its context as JSON, a NUL and the source. */
static enum python_reading parse(struct scan *scan, struct bytes source)
{
    auto_buffer struct buffer request = {0}, reply = {0};
    if (scan->report->files || scan->report->is_close || (source.size && !*source.data)) {
        json_auto_t *context = json_pack("{s:o, s:o}", "files", describe_files(scan), "path",
                                         json_of_text(scan->file ? scan->file : ""));
        if (scan->report->is_close)
            describe_inputs(scan, context);
        buffer_add(&request, "", 1);
        json_add_to(&request, context, 0);
        buffer_add(&request, "", 1);
        buffer_add(&request, source.data, source.size);
        source = buffer_bytes(&request);
    }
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
