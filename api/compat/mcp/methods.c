#include "api/compat/mcp/methods.h"

#include "api/compat/mcp/cancellations.h"
#include "api/compat/mcp/tools.h"
#include "base/cleanup.h"
#include "base/json.h"

enum { CACHE_MS = 300000 };

static const char instructions[] =
    "Cordon runs code in a sandbox that has no network. For one calculation, call run_code. For "
    "work in several steps or on files, call create_session once, and pass its session_id to the "
    "other tools.";

static json_t *describe_server(void)
{
    return json_pack("{s:s, s:s, s:s}", "name", "cordon", "title", "Cordon", "version",
                     CORDON_VERSION);
}

static json_t *describe_offer(void)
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

    json_t *result = describe_offer();
    (void)json_object_set_new(result, "protocolVersion", json_string(mcp_agree_on_version(wanted)));
    (void)json_object_set_new(result, "serverInfo", describe_server());
    return rpc_result(message->id, result);
}

static json_t *discover(__attribute__((unused)) struct request *request,
                        const struct mcp_message *message)
{
    json_t *result = describe_offer();
    (void)json_object_set_new(result, "supportedVersions", mcp_supported_versions());
    return rpc_result(message->id, result);
}

static json_t *ping(__attribute__((unused)) struct request *request,
                    const struct mcp_message *message)
{
    return rpc_result(message->id, json_object());
}

static json_t *list_tools(__attribute__((unused)) struct request *request,
                          const struct mcp_message *message)
{
    return rpc_result(message->id, json_pack("{s:O}", "tools", tools_describe()));
}

/* Each style has its own way to cancel, and in the older a closed connection is not one. */
struct interest {
    struct request *connection; /* NULL in the older style */
    struct cancellable notice;
};

static void end_interest(struct interest *interest)
{
    cancellable_end(&interest->notice);
}

static bool is_lost(void *context)
{
    struct interest *interest = context;
    return interest->connection ? request_is_abandoned(interest->connection)
                                : interest->notice.is_cancelled;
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

    __attribute__((cleanup(end_interest))) struct interest interest = {0};
    if (message->is_stateless)
        interest.connection = request;
    else
        cancellable_begin(&interest.notice, request, message->id);
    if (is_lost(&interest))
        return NULL;
    json_auto_t *result = tools_call(tool, arguments, request, (struct hangup){is_lost, &interest});
    if (interest.notice.is_cancelled)
        return NULL;
    if (!result)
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

json_t *mcp_handle(struct request *request, const struct mcp_message *message)
{
    const json_t *cancelled = mcp_message_cancels(message);
    if (cancelled)
        cancellation_deliver(request, cancelled);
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
