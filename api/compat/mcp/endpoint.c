/* MCP over Streamable HTTP. Every answer is one JSON value; nothing is streamed. */
#include "api/compat/mcp/methods.h"
#include "api/http/origins.h"
#include "api/http/route.h"

/* Never a problem document: a client that knows both styles tells them apart by this body. */
static void render_error(struct request *request, const struct error *err)
{
    unsigned status = http_status_of(err->kind);
    enum rpc_code code = err->kind == ERROR_INVALID_JSON            ? RPC_BAD_JSON
                         : status >= 500 || err->kind == ERROR_BUSY ? RPC_SERVER_FAULT
                                                                    : RPC_BAD_MESSAGE;
    (void)respond_json(request, status, rpc_error(NULL, code, "%s", err->message));
}

static struct mcp_headers headers_of(const struct request *request)
{
    return (struct mcp_headers){request_header(request, "MCP-Protocol-Version"),
                                request_header(request, "Mcp-Method"),
                                request_header(request, "Mcp-Name")};
}

/* Returns the error to answer with, or NULL. */
static json_t *admit(const struct request *request, json_t *json, struct mcp_message *message)
{
    struct mcp_headers headers = headers_of(request);
    json_t *refusal = mcp_message_read(json, message);
    return refusal ? refusal : mcp_message_check(message, &headers);
}

/* A cancelled request gets no response, and the only way to send none is an empty stream. */
static int respond_without_message(struct request *request, bool had_request)
{
    return had_request ? respond_bytes(request, 200, "text/event-stream", bytes_of(""))
                       : respond_empty(request, 202);
}

static int answer_message(struct request *request, json_t *json)
{
    struct mcp_message message;
    json_t *response = admit(request, json, &message);
    if (response)
        return respond_json(request, 400, response);
    response = mcp_handle(request, &message);
    if (!response)
        return respond_without_message(request, message.id);
    bool is_not_found = message.is_stateless && rpc_error_code(response) == RPC_UNKNOWN_METHOD;
    return respond_json(request, is_not_found ? 404 : 200, response);
}

/* In order, so that a batch can write a file and then run code on it. */
/* A batch's responses pile up, and a small one can ask for many large files. Takes over `response`.
 */
static json_t *within_budget(struct request *request, json_t *id, json_t *response)
{
    struct error err;
    if (!response || body_hold(request, (int64_t)json_dumpb(response, NULL, 0, 0), &err) >= 0)
        return response;
    json_decref(response);
    return rpc_error(id, RPC_SERVER_FAULT,
                     "The call was carried out, but there is no room for its result in this batch");
}

static int answer_batch(struct request *request, const json_t *batch)
{
    struct mcp_headers headers = headers_of(request);
    json_t *refusal = mcp_batch_check(batch, &headers);
    if (refusal)
        return respond_json(request, 400, refusal);

    json_auto_t *responses = json_array();
    bool had_request = false;
    for (size_t i = 0; i < json_array_size(batch); i++) {
        struct mcp_message message;
        json_t *response = admit(request, json_array_get(batch, i), &message);
        if (!response && mcp_message_is(&message, "initialize"))
            response = rpc_error(message.id, RPC_BAD_MESSAGE, "initialize cannot be in a batch");
        if (!response)
            response = within_budget(request, message.id, mcp_handle(request, &message));
        if (response)
            (void)json_array_append_new(responses, response);
        had_request = had_request || message.id;
    }
    if (!json_array_size(responses))
        return respond_without_message(request, had_request);
    return respond_json(request, 200, json_incref(responses));
}

static int check_origin(struct request *request, struct error *err)
{
    return origins_check(request, err);
}

static int post_mcp(struct request *request, struct error *err)
{
    json_auto_t *body = NULL;
    int r = body_json(request, &body, err);
    if (r < 0)
        return r;
    return json_is_array(body) ? answer_batch(request, body) : answer_message(request, body);
}

static const struct protocol mcp_protocol = {.prefix = "/mcp", .render_error = render_error};

static const struct route routes[] = {
    {"POST", "/mcp", ACCESS_KEY, post_mcp, .begin = check_origin},
    {"POST", "/mcp/", ACCESS_KEY, post_mcp, .begin = check_origin},
};
ROUTES(routes, mcp_protocol);
