#include "api/compat/e2b/results.h"

#include "api/compat/e2b/feed.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/json_text.h"

enum { JSON_MAX_TREE_BYTES = 64 << 20 };

static const struct {
    const char *media_type, *field;
} form_fields[] = {
    {"text/html", "html"},
    {"text/markdown", "markdown"},
    {"text/latex", "latex"},
    {"image/svg+xml", "svg"},
    {"image/png", "png"},
    {"image/jpeg", "jpeg"},
    {"application/pdf", "pdf"},
    {"application/javascript", "javascript"},
    {"application/json", "json"},
    {"application/vnd.e2b.data+json", "data"},
    {"application/vnd.e2b.chart+json", "chart"},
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
static bool set_form(json_t *result, const char *media_type, struct bytes content)
{
    if (!strcmp(media_type, SESSION_VALUE_MARK))
        return json_object_set_new(result, "is_main_result", json_true()) == 0;
    if (!strcmp(media_type, "text/plain"))
        return json_object_set_new(result, "text", without_quotes(content)) == 0;
    bool is_json = bytes_end_with(bytes_of(media_type), "json");
    for (size_t i = 0; i < COUNT_OF(form_fields); i++)
        if (!strcmp(media_type, form_fields[i].media_type))
            return json_object_set_new(result, form_fields[i].field,
                                       is_json ? parse_json(content) : json_of_bytes(content)) == 0;
    return false;
}

static bool is_whole_message(const struct rich_result *rich)
{
    return rich->form_count && !strcmp(rich->forms[0].media_type, SESSION_WHOLE_MESSAGE);
}

json_t *e2b_describe_result(const struct rich_result *rich)
{
    if (is_whole_message(rich))
        return NULL;
    json_t *result = json_pack("{s:s, s:b}", "type", "result", "is_main_result", false);
    json_auto_t *extra = json_object();
    for (size_t i = 0; i < rich->form_count; i++) {
        const struct result_form *form = &rich->forms[i];
        if (!set_form(result, form->media_type, form->content))
            (void)json_object_set_new(extra, form->media_type, json_of_bytes(form->content));
    }
    if (json_object_size(extra))
        (void)json_object_set(result, "extra", extra);
    return result;
}

static const char *name_of_error(const struct job_result *job)
{
    static const char *const names[STATUS_COUNT] = {
        [STATUS_FAILED] = "ProcessError",          [STATUS_TIMEOUT] = "TimeoutError",
        [STATUS_MEMORY_LIMIT] = "MemoryError",     [STATUS_BLOCKED] = "ExecutionBlocked",
        [STATUS_CANCELLED] = "ExecutionCancelled", [STATUS_INTERRUPTED] = "ExecutionInterrupted",
        [STATUS_STOPPED] = "ExecutionStopped",
    };
    bool exited = job->status == STATUS_FAILED && !job->signal;
    bool is_python = job->language && job->language->session == SESSION_PYTHON;
    return exited && is_python ? "SystemExit" : names[job->status];
}

json_t *e2b_describe_error(const struct job_result *job)
{
    auto_buffer struct buffer traceback = {0}, reason = {0};
    report_add_line(&traceback, job->traceback);
    const char *name = job->error.exception;
    struct bytes value = buffer_bytes(&job->error.message);
    if (name && job->result_count && is_whole_message(&job->results[job->result_count - 1]))
        value = job->results[job->result_count - 1].forms[0].content;
    if (!name) {
        report_add_error(&reason, job, &e2b_advice);
        report_add_line(&traceback, buffer_bytes(&reason));
        name = name_of_error(job);
        value = report_without_line_end(buffer_bytes(&reason));
    }
    e2b_add_remarks(&traceback, job);
    return json_pack("{s:s, s:o, s:o, s:o}", "type", "error", "name", json_of_text(name), "value",
                     json_of_bytes(value), "traceback", json_of_bytes(buffer_bytes(&traceback)));
}
