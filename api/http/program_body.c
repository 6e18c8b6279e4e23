#include "api/http/program_body.h"

#include "api/http/body.h"
#include "api/http/json_text.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "schema/request.h"

const char *const program_parameters[] = {
    "language",  "stdin",      "stdin_encoding", "environment",   "context",
    "analysis",  "async",      "refresh",        "line_buffered", "inline_bytes",
    "env.*",     "metadata.*", "timeout_ms",     "cpu_ms",        "cpu_percent",
    "memory_mb", "disk_mb",    "output_bytes",   "processes",     "limits.*",
    NULL,
};

static json_t *as_integer(json_t *text)
{
    int64_t number = 0;
    return parse_integer(json_string_value(text), &number) ? json_integer(number)
                                                           : json_incref(text);
}

static json_t *as_boolean(json_t *text)
{
    static const char *const truths[] = {"true", "True", "1", "", NULL};
    static const char *const falsehoods[] = {"false", "False", "0", NULL};
    if (name_index(truths, json_string_value(text)) >= 0)
        return json_true();
    return name_index(falsehoods, json_string_value(text)) >= 0 ? json_false() : json_incref(text);
}

static json_t *typed_value(const char *field, json_t *text)
{
    static const char *const integers[] = {"limits", "inline_bytes", NULL};
    static const char *const booleans[] = {"async", "line_buffered", "refresh", NULL};
    /* In a query "+" is a space, which few who type ?language=c++ have in mind. */
    if (!strcmp(field, "language") && !strcasecmp(json_string_value(text), "c  "))
        return json_string("c++");
    if (name_index(integers, field) >= 0)
        return as_integer(text);
    return name_index(booleans, field) >= 0 ? as_boolean(text) : json_incref(text);
}

/* "a.b" names the member b of the field a, and a limit may go without its "limits.". */
static void set_parameter(json_t *body, const char *name, json_t *text)
{
    bool is_limit = name_index(limit_names, name) >= 0;
    auto_free char *field = is_limit ? xformat("limits.%s", name) : xstrdup(name);
    char *member = strchr(field, '.');
    if (!member) {
        (void)json_object_set_new(body, field, typed_value(field, text));
        return;
    }
    *member++ = '\0';
    if (!json_object_get(body, field))
        (void)json_object_set_new(body, field, json_object());
    (void)json_object_set_new(json_object_get(body, field), member, typed_value(field, text));
}

/* Without its newlines, a program that starts with a comment is all comment, and would succeed. */
static bool lost_its_newlines(struct bytes code)
{
    code = utf8_without_bom(code);
    while (bytes_start_with(code, " ") || bytes_start_with(code, "\t"))
        code = bytes_after(code, 1);
    bool commented =
        bytes_start_with(code, "#") || bytes_start_with(code, "//") || bytes_start_with(code, "/*");
    return commented && !memchr(code.data, '\n', code.size);
}

static int first_line_not_utf8(struct bytes code)
{
    for (int line = 1;; line++) {
        const char *end = memchr(code.data, '\n', code.size);
        if (!end || !utf8_is_valid((struct bytes){code.data, (size_t)(end - code.data)}))
            return line;
        code = bytes_after(code, (size_t)(end - code.data) + 1);
    }
}

/* As Python, such a body is a dictionary, and would succeed. */
static bool is_json_request(struct bytes code)
{
    code = utf8_without_bom(code);
    struct error ignored;
    int64_t tree_bytes = 0;
    json_auto_t *body = NULL;
    return bytes_start_with(code, "{") && bytes_contain(code, "\"code\"") &&
           code.size <= CODE_MOST_BYTES && json_text_measure(code, &tree_bytes, &ignored) >= 0 &&
           json_text_parse(code, &body, &ignored) >= 0 && json_member(body, "code");
}

/* Slips after which the program would do nothing, and succeed. */
static int refuse_non_program(struct bytes code, struct error *err)
{
    if (!code.size)
        return refuse_field(err, "code",
                            "the body is empty; send the program with --data-binary @FILE");
    if (lost_its_newlines(code))
        return refuse_field(err, "code",
                            "the body is one line that starts with a comment. curl -d strips "
                            "newlines; send the file with --data-binary");
    if (is_json_request(code))
        return refuse_field(err, "language",
                            "as a query parameter it marks a raw program, but the body is a JSON "
                            "request; move the query's fields into the body");
    return 0;
}

int program_from_raw(struct bytes code, json_t *query, json_t **ret, struct error *err)
{
    int r = refuse_wide_text(code, ERROR_INVALID_REQUEST, err);
    if (r < 0)
        return r;
    if (!utf8_is_valid(code))
        return refuse_field(err, "code", "line %d is not UTF-8; save the program as UTF-8",
                            first_line_not_utf8(code));
    r = refuse_non_program(code, err);
    if (r < 0)
        return r;

    json_t *body = json_pack("{s:o}", "code", json_of_bytes(code));
    const char *name = NULL;
    json_t *text = NULL;
    json_object_foreach(query, name, text) set_parameter(body, name, text);
    *ret = body;
    return 0;
}

static int read_raw(struct request *request, json_t **ret, struct error *err)
{
    int r = body_hold(request, (int64_t)request->body.size, err);
    if (r >= 0)
        r = program_from_raw(buffer_bytes(&request->body), request->query, ret, err);
    buffer_free(&request->body);
    return r;
}

int body_program(struct request *request, json_t **ret, struct error *err)
{
    if (request_parameter(request, "language"))
        return read_raw(request, ret, err);
    if (request->query)
        return refuse_field(err, json_object_iter_key(json_object_iter(request->query)),
                            "query parameters go with a raw program, which ?language= marks; "
                            "a JSON body carries its own fields");

    bool may_be_program = !bytes_contain(buffer_bytes(&request->body), "\"code\"");
    int r = body_object(request, ret, err);
    if (r < 0 && err->kind == ERROR_INVALID_JSON && may_be_program)
        return refuse(
            err, ERROR_INVALID_JSON,
            "%s. Send {\"code\": \"…\"}, or add ?language=python to post a program as it is",
            err->message);
    return r;
}
