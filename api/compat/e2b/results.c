#include "api/compat/e2b/results.h"

#include "api/compat/e2b/feed.h"
#include "api/http/server/json_text.h"
#include "base/cleanup.h"
#include "base/json.h"

enum { JSON_MAX_TREE_BYTES = 64 << 20 };

static const struct {
    const char *media_type, *field;
} form_fields[] = {
    {"text/html", "html"},      {"text/markdown", "markdown"},
    {"text/latex", "latex"},    {"image/svg+xml", "svg"},
    {"image/png", "png"},       {"image/jpeg", "jpeg"},
    {"application/pdf", "pdf"}, {"application/javascript", "javascript"},
};

/* E2B shows the string 'hi' as hi. */
static json_t *without_quotes(struct bytes text)
{
    bool is_quoted = text.size >= 2 && (text.data[0] == '\'' || text.data[0] == '"') &&
                     text.data[text.size - 1] == text.data[0];
    return json_of_bytes(is_quoted ? (struct bytes){text.data + 1, text.size - 2} : text);
}

/* The text is the program's, so it is bounded as a request's is. Returns NULL if it is not valid.
 */
static json_t *parse_json(struct bytes text)
{
    struct error ignored;
    int64_t tree_bytes = 0;
    json_t *value = NULL;
    if (json_text_measure(text, &tree_bytes, &ignored) >= 0 && tree_bytes <= JSON_MAX_TREE_BYTES)
        (void)json_text_parse(text, &value, &ignored);
    return value;
}

/* Returns false if E2B has no field for it. */
static bool set_form(json_t *result, const char *media_type, json_t *content)
{
    if (!strcmp(media_type, SESSION_VALUE_MARK))
        return json_object_set_new(result, "is_main_result", json_true()) == 0;
    if (!strcmp(media_type, "text/plain"))
        return json_object_set_new(result, "text", without_quotes(json_bytes(content))) == 0;
    if (!strcmp(media_type, "application/json"))
        return json_object_set_new(result, "json", parse_json(json_bytes(content))) == 0;
    for (size_t i = 0; i < COUNT_OF(form_fields); i++)
        if (!strcmp(media_type, form_fields[i].media_type))
            return json_object_set(result, form_fields[i].field, content) == 0;
    return false;
}

json_t *e2b_describe_result(json_t *forms)
{
    json_t *result = json_pack("{s:s, s:b}", "type", "result", "is_main_result", false), *content;
    json_auto_t *extra = json_object();
    const char *media_type;
    json_object_foreach(forms, media_type, content)
    {
        if (!set_form(result, media_type, content))
            (void)json_object_set(extra, media_type, content);
    }
    if (json_object_size(extra))
        (void)json_object_set(result, "extra", extra);
    return result;
}

static json_t *type_of_error(const json_t *job)
{
    return json_object_get(json_object_get(job, "error"), "type");
}

/* Any other error has the job's status as its type. */
static bool has_exception(const json_t *job)
{
    return report_status(job) == STATUS_FAILED &&
           !json_equal(type_of_error(job), json_object_get(job, "status"));
}

static bool is_python(const json_t *job)
{
    const struct language *language = language_find(json_text_member(job, "language"));
    return language && language->session == SESSION_PYTHON;
}

bool e2b_ends_in_traceback(const json_t *job)
{
    return has_exception(job) || (is_python(job) && report_status(job) == STATUS_TIMEOUT);
}

static const char *name_of_ending(const json_t *job)
{
    static const char *const names[STATUS_COUNT] = {
        [STATUS_FAILED] = "ProcessError",          [STATUS_TIMEOUT] = "TimeoutError",
        [STATUS_MEMORY_LIMIT] = "MemoryError",     [STATUS_BLOCKED] = "ExecutionBlocked",
        [STATUS_CANCELLED] = "ExecutionCancelled", [STATUS_INTERRUPTED] = "ExecutionInterrupted",
    };
    bool exited = report_status(job) == STATUS_FAILED && !json_member(job, "signal");
    return exited && is_python(job) ? "SystemExit" : names[report_status(job)];
}

void e2b_add_remarks(struct buffer *out, const json_t *job)
{
    report_add_denials(out, job);
    const json_t *warnings = json_object_get(job, "warnings");
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const json_t *warning = json_array_get(warnings, i);
        struct bytes code = json_bytes(json_object_get(warning, "code"));
        if (bytes_equal(code, bytes_of("session_reset")) || bytes_start_with(code, "results_"))
            report_add_line(out, json_bytes(json_object_get(warning, "message")));
    }
}

json_t *e2b_describe_error(const json_t *job, struct bytes traceback)
{
    auto_buffer struct buffer story = {0}, ending = {0};
    report_add_line(&story, traceback);
    json_t *name, *value;
    if (has_exception(job)) {
        name = json_incref(type_of_error(job));
        value = json_incref(json_object_get(json_object_get(job, "error"), "message"));
    } else {
        report_add_ending(&ending, job, &e2b_advice);
        report_add_line(&story, buffer_bytes(&ending));
        name = json_of_text(name_of_ending(job));
        value = json_of_bytes(report_without_line_end(buffer_bytes(&ending)));
    }
    e2b_add_remarks(&story, job);
    return json_pack("{s:s, s:o, s:o, s:o}", "type", "error", "name", name, "value", value,
                     "traceback", json_of_bytes(buffer_bytes(&story)));
}
