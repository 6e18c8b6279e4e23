#include "api/compat/e2b/errors.h"

#include "api/compat/e2b/connect.h"
#include "api/compat/e2b/remarks.h"
#include "api/compat/e2b/tokens.h"
#include "base/alloc.h"
#include "base/json.h"

static const char *const connect_codes[] = {
    [ERROR_INTERNAL] = "internal",
    [ERROR_INVALID_JSON] = "invalid_argument",
    [ERROR_INVALID_REQUEST] = "invalid_argument",
    [ERROR_UNAUTHORIZED] = "unauthenticated",
    [ERROR_FORBIDDEN] = "permission_denied",
    [ERROR_NOT_FOUND] = "not_found",
    [ERROR_METHOD_NOT_ALLOWED] = "unimplemented",
    [ERROR_CONFLICT] = "failed_precondition",
    [ERROR_TOO_LARGE] = "out_of_range",
    [ERROR_BUSY] = "resource_exhausted",
    [ERROR_UNAVAILABLE] = "unavailable",
};

int e2b_refuse_feature(struct error *err, const char *field, const char *feature)
{
    return refuse_field(err, field, "Cordon does not support %s", feature);
}

static bool is_unsupported(const struct request *request, const struct error *err)
{
    return !request->route &&
           (err->kind == ERROR_NOT_FOUND || err->kind == ERROR_METHOD_NOT_ALLOWED);
}

static char *describe_unsupported(const struct request *request)
{
    return xformat("Cordon does not support this part of E2B's API: %s %s", request->method,
                   request->path);
}

static bool is_paused(const struct error *err)
{
    return !strcmp(err->message, E2B_SANDBOX_PAUSED);
}

/* The sandbox may have ended before the request or during it. */
static bool is_gone(const struct request *request, const struct error *err)
{
    const char *id = e2b_sandbox_id(request);
    return (err->kind == ERROR_NOT_FOUND || err->kind == ERROR_CONFLICT) && id &&
           !e2b_sandbox_is_live(id);
}

static void respond_error(struct request *request, unsigned status, const char *message)
{
    (void)respond_json(
        request, status,
        json_pack("{s:i, s:o}", "code", (int)status, "message", json_of_text(message)));
}

/* These kinds of refusal come from the service's bounds, and end with advice. */
static char *reworded(const struct error *err)
{
    if (err->kind != ERROR_BUSY && err->kind != ERROR_TOO_LARGE && err->kind != ERROR_CONFLICT &&
        err->kind != ERROR_FORBIDDEN)
        return xstrdup(err->message);
    struct buffer text = {0};
    advice_reword(&text, err->message, &e2b_advice);
    return buffer_take(&text);
}

static void render_api_error(struct request *request, const struct error *err)
{
    auto_free char *unsupported =
        is_unsupported(request, err) ? describe_unsupported(request) : NULL;
    auto_free char *message = reworded(err);
    if (unsupported)
        respond_error(request, 501, unsupported);
    else
        respond_error(request, http_status_of(err->kind), message);
}

static void render_sandbox_error(struct request *request, const struct error *err)
{
    if (is_paused(err))
        respond_error(request, 502, err->message);
    else if (is_gone(request, err))
        respond_error(request, 502, E2B_SANDBOX_GONE);
    else
        render_api_error(request, err);
}

static void render_files_error(struct request *request, const struct error *err)
{
    auto_free char *message = reworded(err);
    if (err->kind == ERROR_TOO_LARGE)
        respond_error(request, 507, message);
    else
        render_sandbox_error(request, err);
}

static void render_connect_error(struct request *request, const struct error *err)
{
    auto_free char *unsupported =
        is_unsupported(request, err) ? describe_unsupported(request) : NULL;
    auto_free char *message = reworded(err);
    if (unsupported)
        (void)connect_respond_error(request, 501, "unimplemented", unsupported);
    else if (is_paused(err))
        (void)connect_respond_error(request, 503, "unavailable", err->message);
    else if (is_gone(request, err))
        (void)connect_respond_error(request, 503, "unavailable", E2B_SANDBOX_GONE);
    else
        (void)connect_respond_error(request, http_status_of(err->kind), connect_codes[err->kind],
                                    message);
}

const struct protocol e2b_api_protocol = {"/e2b", render_api_error};
const struct protocol e2b_sandbox_protocol = {NULL, render_sandbox_error};
const struct protocol e2b_files_protocol = {NULL, render_files_error};
const struct protocol e2b_filesystem_protocol = {"/e2b/filesystem.Filesystem",
                                                 render_connect_error};
const struct protocol e2b_process_protocol = {"/e2b/process.Process", render_connect_error};
