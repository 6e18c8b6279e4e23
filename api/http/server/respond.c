#include "api/http/server/respond.h"

#include <ctype.h>

#include "api/http/routing/route.h"
#include "api/http/server/request.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"

int respond_empty(struct request *request, unsigned status)
{
    return respond_bytes(request, status, NULL, bytes_of(""));
}

int respond_json(struct request *request, unsigned status, json_t *value)
{
    struct buffer text = {0};
    json_add_to(&text, value, 0);
    buffer_add_text(&text, "\n"); /* A shell's prompt then starts on its own line. */
    json_decref(value);
    return respond_buffer(request, status, "application/json", &text);
}

int respond_buffer(struct request *request, unsigned status, const char *media_type,
                   struct buffer *content)
{
    struct buffer *owned = &request->answer.owned;
    buffer_free(owned);
    *owned = *content;
    *content = (struct buffer){0};
    return respond_bytes(request, status, media_type, buffer_bytes(owned));
}

static struct answer *begin_answer(struct request *request, enum answer_kind kind, unsigned status,
                                   const char *media_type)
{
    struct answer *answer = &request->answer;
    answer->kind = kind;
    answer->status = status;
    answer->media_type = media_type;
    return answer;
}

int respond_bytes(struct request *request, unsigned status, const char *media_type,
                  struct bytes content)
{
    begin_answer(request, ANSWER_BYTES, status, media_type)->unsent = content;
    return 0;
}

int respond_file(struct request *request, const char *media_type, int fd, int64_t offset,
                 int64_t size)
{
    struct answer *answer = begin_answer(request, ANSWER_FILE, 200, media_type);
    answer->file.fd = fd;
    answer->file.offset = offset;
    answer->file.size = size;
    return 0;
}

int respond_stream(struct request *request, unsigned status, const char *media_type,
                   piece_source *source)
{
    respond_header(request, "X-Accel-Buffering",
                   "no"); /* Without it, nginx holds the pieces back. */
    begin_answer(request, ANSWER_STREAM, status, media_type)->source = source;
    request->answer.stream_size = SIZE_UNKNOWN;
    return 0;
}

/* This follows RFC 6266. The name is always percent-encoded, so none can break the header. */
static void name_attachment(struct request *request, const char *path)
{
    const char *slash = strrchr(path, '/');
    auto_buffer struct buffer value = {0};
    buffer_add_text(&value, "attachment; filename*=UTF-8''");
    for (const char *at = slash ? slash + 1 : path; *at; at++) {
        unsigned char byte = (unsigned char)*at;
        buffer_format(&value, isalnum(byte) || strchr("-._", byte) ? "%c" : "%%%02X", byte);
    }
    respond_header(request, "Content-Disposition", value.data);
}

int respond_download(struct request *request, const char *path, const char *media_type, int fd,
                     int64_t offset, int64_t size)
{
    /* As plain text, these cannot be loaded into a page of this origin either. */
    static const char *const active_types[] = {"text/html", "text/javascript", "text/css", NULL};
    if (name_index(active_types, media_type) >= 0)
        media_type = "text/plain";
    name_attachment(request, path);
    respond_header(request, "Content-Security-Policy",
                   "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:");
    return respond_file(request, media_type, fd, offset, size);
}

void respond_header(struct request *request, const char *name, const char *value)
{
    strings_add(&request->answer.headers, name);
    strings_add(&request->answer.headers, value);
}

void answer_clear(struct answer *answer)
{
    if (answer->kind == ANSWER_FILE)
        close_fd(&answer->file.fd);
    strings_free(&answer->headers);
    buffer_free(&answer->owned);
    *answer = (struct answer){0};
}

/* Errors, which the native API shows as problems (RFC 9457) */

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
