#include "api/http/routes/program_body.h"

#include "api/http/server/body.h"
#include "base/json.h"
#include "base/json_text.h"
#include "base/text.h"
#include "schema/source.h"

static int first_line_not_utf8(struct bytes code)
{
    for (int line = 1;; line++) {
        const char *end = memchr(code.data, '\n', code.size);
        if (!end || !utf8_is_valid((struct bytes){code.data, (size_t)(end - code.data)}))
            return line;
        code = bytes_after(code, (size_t)(end - code.data) + 1);
    }
}

/* Python would take such a body for a dictionary, do nothing, and succeed. */
static bool is_json_request(struct bytes code)
{
    code = utf8_without_bom(code);
    struct error ignored;
    int64_t tree_bytes = 0;
    json_auto_t *body = NULL;
    return bytes_start_with(code, "{") && bytes_contain(code, "\"code\"") &&
           json_text_measure(code, &tree_bytes, &ignored) >= 0 &&
           json_text_parse(code, &body, &ignored) >= 0 && json_member(body, "code");
}

/* Refuses the mistakes after which a program would succeed without doing what was meant. */
static int refuse_mistakes(struct bytes code, const char *language_name, bool from_curl,
                           struct error *err)
{
    if (!code.size)
        return refuse_field(err, "code",
                            "the body is empty; send the program with --data-binary @FILE");
    if (is_json_request(code))
        return refuse_field(err, "language",
                            "as a query parameter it marks a raw program, but the body is a JSON "
                            "request; move the query's fields into the body");
    /* An unknown language is refused later, along with the list of known ones. */
    const struct language *language = language_find(language_name);
    const char *sign = language ? sign_of_joined_lines(code, language, from_curl) : NULL;
    if (sign)
        return refuse_field(err, "code",
                            "the body is one line and %s, so it may be a file whose newlines "
                            "curl -d has stripped. Send a file with --data-binary @FILE. If the "
                            "program really is one line, end it with a newline or send it as JSON",
                            sign);
    return 0;
}

int program_from_raw(struct bytes code, json_t *query, bool from_curl, json_t **ret,
                     struct error *err)
{
    int r = refuse_wide_text(code, ERROR_INVALID_REQUEST, err);
    if (r < 0)
        return r;
    if (!utf8_is_valid(code))
        return refuse_field(err, "code", "line %d is not UTF-8; save the program as UTF-8",
                            first_line_not_utf8(code));

    json_auto_t *body = json_pack("{s:o}", "code", json_of_bytes(code));
    const char *name = NULL;
    json_t *text = NULL;
    json_object_foreach(query, name, text) body_set_parameter(body, name, text);
    /* Code past the limit is refused for its size, with no need to scan it. */
    if (code.size <= MAX_CODE_BYTES)
        r = refuse_mistakes(code, json_text_member(body, "language"), from_curl, err);
    if (r >= 0)
        *ret = json_incref(body);
    return r;
}

static int read_raw(struct request *request, json_t **ret, struct error *err)
{
    const char *agent = request_header(request, "User-Agent");
    bool from_curl = agent && bytes_start_with(bytes_of(agent), "curl/");
    int r = body_hold(request, (int64_t)request->body.size, err);
    if (r >= 0)
        r = program_from_raw(buffer_bytes(&request->body), request->query, from_curl, ret, err);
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
