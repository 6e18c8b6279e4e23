/* The MCP server, over Streamable HTTP. Every answer is one JSON value, and nothing is streamed. */
#include "api/compat/mcp/cancellation.h"
#include "api/compat/mcp/message.h"
#include "api/compat/mcp/tools.h"
#include "api/http/replicas/forwarding.h"
#include "api/http/routing/access.h"
#include "api/http/routing/route.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/json_text.h"
#include "jobs/locate.h"
#include "nodes/nodes.h"
#include "sessions/locate.h"

enum { CACHE_MS = 300000 };

static const char instructions[] =
    "Cordon runs code in an isolated sandbox. For one calculation, call run_code. For "
    "work in several steps or on files, call create_session once, and pass its session_id to the "
    "other tools.";

static json_t *describe_server(void)
{
    return json_pack("{s:s, s:s, s:s}", "name", "cordon", "title", "Cordon", "version",
                     CORDON_VERSION);
}

static json_t *describe_capabilities(void)
{
    return json_pack("{s:{s:{}}, s:s}", "capabilities", "tools", "instructions", instructions);
}

static json_t *initialize(struct request *request, const struct mcp_message *message)
{
    const char *wanted = json_text_member(message->params, "protocolVersion");
    if (!wanted)
        return rpc_error(message->id, RPC_BAD_PARAMS, "params.protocolVersion: expected a string");
    char client[ID_SIZE];
    new_id("mcp", client);
    respond_header(request, CLIENT_HEADER, client);

    json_t *result = describe_capabilities();
    (void)json_object_set_new(result, "protocolVersion", json_string(mcp_agree_on_version(wanted)));
    (void)json_object_set_new(result, "serverInfo", describe_server());
    return rpc_result(message->id, result);
}

static json_t *discover(__attribute__((unused)) struct request *request,
                        const struct mcp_message *message)
{
    json_t *result = describe_capabilities();
    (void)json_object_set_new(result, "supportedVersions", mcp_supported_versions());
    return rpc_result(message->id, result);
}

static json_t *ping(__attribute__((unused)) struct request *request,
                    const struct mcp_message *message)
{
    return rpc_result(message->id, json_object());
}

static json_t *list_tools(struct request *request, const struct mcp_message *message)
{
    return rpc_result(message->id, json_pack("{s:o}", "tools", tools_describe(&request->caller)));
}

/* In the stateless style a client cancels a call by closing its connection. In the older style it
 * sends a notification, and a closed connection means nothing. */
static bool is_cancelled(void *context)
{
    struct active_call *call = context;
    if (call->is_stateless)
        return request_is_abandoned(call->request);
    return call->is_cancelled || request_is_revoked(call->request);
}

static json_t *call_tool(struct request *request, const struct mcp_message *message)
{
    json_t *name = json_member(message->params, "name");
    json_t *arguments = json_member(message->params, "arguments");
    if (!json_is_string(name) || (arguments && !json_is_object(arguments)))
        return rpc_error(message->id, RPC_BAD_PARAMS,
                         "params: expected the string name, and the object arguments");
    const json_t *tool = tools_find(name);
    if (!tool)
        return rpc_error(message->id, RPC_BAD_PARAMS, "Unknown tool: %.128s",
                         json_string_value(name));

    __attribute__((cleanup(calls_remove))) struct active_call call = {request,
                                                                      message->is_stateless};
    if (!message->is_stateless)
        calls_add(&call, message->id);
    if (is_cancelled(&call))
        return NULL;
    json_auto_t *result = NULL;
    struct error err;
    int r =
        tools_call(tool, arguments, request, (struct hangup){is_cancelled, &call}, &result, &err);
    if (call.is_cancelled)
        return NULL;
    if (r == -EREMOTE)
        return rpc_error(message->id, RPC_ELSEWHERE, "%s", err.message);
    if (r < 0)
        return rpc_error(message->id, RPC_SERVER_FAULT,
                         "The service failed; its log has the cause");
    return rpc_result(message->id, json_incref(result));
}

enum style { STYLE_INITIALIZE = 1, STYLE_STATELESS = 2, STYLE_BOTH = 3 };

static const struct method {
    const char *name;
    json_t *(*answer)(struct request *request, const struct mcp_message *message);
    enum style styles;
    bool is_cacheable;
} methods[] = {
    {"initialize", initialize, STYLE_INITIALIZE},
    {"ping", ping, STYLE_INITIALIZE},
    {"server/discover", discover, STYLE_STATELESS, .is_cacheable = true},
    {"tools/list", list_tools, STYLE_BOTH, .is_cacheable = true},
    {"tools/call", call_tool, STYLE_BOTH},
};

static const struct method *find_method(const struct mcp_message *message)
{
    enum style style = message->is_stateless ? STYLE_STATELESS : STYLE_INITIALIZE;
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (methods[i].styles & style && mcp_message_is(message, methods[i].name))
            return &methods[i];
    return NULL;
}

static void add_stateless_members(json_t *result, const struct method *method)
{
    (void)json_object_update_new(result, json_pack("{s:s, s:{s:o}}", "resultType", "complete",
                                                   "_meta", META_SERVER, describe_server()));
    if (method->is_cacheable)
        (void)json_object_update_new(
            result, json_pack("{s:i, s:s}", "ttlMs", CACHE_MS, "cacheScope", "private"));
}

/* Acts on a message that has passed its checks. Returns the response, or NULL for a message that
 * is not a request and for a request that was cancelled. */
static json_t *handle_message(struct request *request, const struct mcp_message *message)
{
    const json_t *cancelled = mcp_message_cancels(message);
    if (cancelled)
        calls_cancel(request, cancelled);
    if (!message->id)
        return NULL;

    const struct method *method = find_method(message);
    if (!method)
        return rpc_error(message->id, RPC_UNKNOWN_METHOD, "Unknown method: %.128s",
                         message->method);
    json_t *response = method->answer(request, message);
    json_t *result = json_member(response, "result");
    if (result && message->is_stateless)
        add_stateless_members(result, method);
    return response;
}

/* An error is never a problem document, because a client that knows both styles of MCP tells
 * them apart by this body. */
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

/* Calls about a session or a language on another replica */

static int locate_message(const json_t *json, struct peer *ret, struct error *err)
{
    const json_t *arguments = json_member(json_member(json, "params"), "arguments");
    const char *id = json_text_member(arguments, "session_id");
    const char *language = json_text_member(arguments, "language");
    if (id && *id)
        return sessions_locate(id, ret, err);
    json_auto_t *names = language ? json_pack("{s:b}", language, true) : NULL;
    return names ? jobs_locate_languages(names, ret, err) : 0;
}

static int locate_call(struct request *request, struct peer *ret, struct error *err)
{
    json_auto_t *body = NULL;
    int r = json_text_parse(buffer_bytes(&request->body), &body, err);
    return r < 0 ? r
                 : locate_message(json_is_array(body) ? json_array_get(body, 0) : body, ret, err);
}

/* Takes over `response`. */
static int refuse_as_elsewhere(json_t *response, struct error *err)
{
    json_auto_t *owned = response;
    return error_set(err, ERROR_UNAVAILABLE, EREMOTE, NULL, "%s",
                     json_text_member(json_member(owned, "error"), "message"));
}

/* The other replica answered a batch of one, with nothing if the call was cancelled. */
static json_t *read_part_answer(json_t *id, struct bytes text)
{
    json_auto_t *answer = NULL;
    struct error ignored;
    if (!text.size)
        return NULL;
    if (json_text_parse(text, &answer, &ignored) >= 0 && json_is_array(answer))
        return json_incref(json_array_get(answer, 0));
    const char *reason = json_text_member(json_member(answer, "error"), "message");
    return rpc_error(id, RPC_SERVER_FAULT, "%s", reason ? reason : "Its replica refused the call");
}

/* A batch's calls may name sessions on several replicas, so each is passed on by itself. */
static json_t *handle_part(struct request *request, json_t *json, const struct mcp_message *message)
{
    for (int attempt = 0;; attempt++) {
        json_t *response = handle_message(request, message);
        if (rpc_error_code(response) != RPC_ELSEWHERE)
            return response;
        struct error err;
        (void)refuse_as_elsewhere(response, &err);
        auto_buffer struct buffer part = {0}, answer = {0};
        json_auto_t *alone = json_pack("[O]", json);
        json_add_to(&part, alone, JSON_EXACT);
        struct peer peer;
        int r = locate_message(json, &peer, &err);
        if (r >= 0)
            r = forwarding_send_part(request, r ? &peer : NULL, buffer_bytes(&part), attempt,
                                     &answer, &err);
        if (r > 0)
            return read_part_answer(message->id, buffer_bytes(&answer));
        if (r < 0)
            return rpc_error(message->id, RPC_SERVER_FAULT, "%s",
                             err.kind == ERROR_INTERNAL ? "The service failed" : err.message);
    }
}

/* Requests */

static int answer_message(struct request *request, json_t *json, struct error *err)
{
    struct mcp_message message;
    json_t *response = admit(request, json, &message);
    if (response)
        return respond_json(request, 400, response);
    response = handle_message(request, &message);
    if (!response)
        return respond_without_message(request, message.id);
    if (rpc_error_code(response) == RPC_ELSEWHERE)
        return refuse_as_elsewhere(response, err);
    bool is_not_found = message.is_stateless && rpc_error_code(response) == RPC_UNKNOWN_METHOD;
    return respond_json(request, is_not_found ? 404 : 200, response);
}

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

/* Messages are handled in order, so that a batch can write a file and then run code on it. */
static int answer_batch(struct request *request, const json_t *batch, struct error *err)
{
    struct mcp_headers headers = headers_of(request);
    json_t *refusal = mcp_batch_check(batch, &headers);
    if (refusal)
        return respond_json(request, 400, refusal);

    json_auto_t *responses = json_array();
    bool had_request = false;
    for (size_t i = 0; i < json_array_size(batch); i++) {
        struct mcp_message message;
        json_t *json = json_array_get(batch, i), *response = admit(request, json, &message);
        if (!response && mcp_message_is(&message, "initialize"))
            response = rpc_error(message.id, RPC_BAD_MESSAGE, "initialize cannot be in a batch");
        if (!response)
            response =
                within_budget(request, message.id,
                              json_array_size(batch) == 1 ? handle_message(request, &message)
                                                          : handle_part(request, json, &message));
        if (rpc_error_code(response) == RPC_ELSEWHERE)
            return refuse_as_elsewhere(response, err);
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
    return json_is_array(body) ? answer_batch(request, body, err)
                               : answer_message(request, body, err);
}

static const struct protocol mcp_protocol = {.prefix = "/mcp", .render_error = render_error};

static const struct route routes[] = {
    {"POST", "/mcp", ACCESS_KEY, post_mcp, .begin = check_origin, .locate = locate_call,
     .is_tried_here_first = true},
    {"POST", "/mcp/", ACCESS_KEY, post_mcp, .begin = check_origin, .locate = locate_call,
     .is_tried_here_first = true},
};
ROUTES(routes, mcp_protocol);
