/* Errors as the native API shows them: RFC 9457 problems. */
#include "api/http/route.h"
#include "base/json.h"

static const struct problem {
    unsigned status;
    const char *code, *title;
} problems[] = {
    [ERROR_INTERNAL] = {500, "internal", "Internal error"},
    [ERROR_INVALID_JSON] = {400, "invalid_json", "Invalid JSON"},
    [ERROR_INVALID_REQUEST] = {400, "invalid_request", "Invalid request"},
    [ERROR_UNAUTHORIZED] = {401, "unauthorized", "Unauthorized"},
    [ERROR_FORBIDDEN] = {403, "forbidden", "Forbidden"},
    [ERROR_NOT_FOUND] = {404, "not_found", "Not found"},
    [ERROR_METHOD_NOT_ALLOWED] = {405, "method_not_allowed", "Method not allowed"},
    [ERROR_CONFLICT] = {409, "conflict", "Conflict"},
    [ERROR_TOO_LARGE] = {413, "too_large", "Too large"},
    [ERROR_BUSY] = {429, "busy", "Busy"},
    [ERROR_UNAVAILABLE] = {503, "unavailable", "Unavailable"},
};

unsigned http_status_of(enum error_kind kind)
{
    return problems[kind].status;
}

const char *problem_code_of(enum error_kind kind)
{
    return problems[kind].code;
}

static void render_problem(struct request *request, const struct error *err)
{
    const struct problem *problem = &problems[err->kind];
    json_t *body =
        json_pack("{s:i, s:s, s:s, s:o, s:o*}", "status", (int)problem->status, "code",
                  problem->code, "title", problem->title, "detail", json_of_text(err->message),
                  "field", err->field[0] ? json_of_text(err->field) : NULL);
    (void)respond_json(request, problem->status, body);
    request->answer.media_type = "application/problem+json";
}

const struct protocol native_protocol = {
    .prefix = "",
    .render_error = render_problem,
    .strict = true,
};
