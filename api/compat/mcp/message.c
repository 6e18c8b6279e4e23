#include "api/compat/mcp/message.h"

#include <ctype.h>
#include <stdarg.h>

#include "base/cleanup.h"
#include "base/codec.h"
#include "base/json.h"
#include "base/text.h"

#define ENCODED_START "=?base64?"
#define ENCODED_END "?="
/* Only this revision has batches. A request without the version header is taken to use it. */
#define BATCHING_VERSION "2025-03-26"

/* It stands in an error whose request had no usable id. The official JavaScript clients cannot
 * parse JSON-RPC's null there, and the Python one cannot parse an error without an id. */
#define UNKNOWN_ID "unknown-request"

enum { STATELESS_VERSIONS = 1, BATCH_MAX_MESSAGES = 32 };

/* The newest come first, and so the stateless ones do. */
static const char *const versions[] = {"2026-07-28",     "2025-11-25", "2025-06-18",
                                       BATCHING_VERSION, "2024-11-05", NULL};
static const char *const *const initialize_versions = versions + STATELESS_VERSIONS;

json_t *mcp_supported_versions(void)
{
    json_t *list = json_array();
    for (const char *const *version = versions; *version; version++)
        (void)json_array_append_new(list, json_string(*version));
    return list;
}

const char *mcp_agree_on_version(const char *wanted)
{
    int index = name_index(initialize_versions, wanted);
    return initialize_versions[index < 0 ? 0 : index];
}

json_t *rpc_result(json_t *id, json_t *result)
{
    return json_pack("{s:s, s:O?, s:o}", "jsonrpc", "2.0", "id", id, "result", result);
}

json_t *rpc_error(json_t *id, enum rpc_code code, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return json_pack("{s:s, s:o, s:{s:i, s:o}}", "jsonrpc", "2.0", "id",
                     id ? json_incref(id) : json_string(UNKNOWN_ID), "error", "code", code,
                     "message", json_of_text(text));
}

int rpc_error_code(const json_t *response)
{
    return (int)json_integer_value(json_member(json_member(response, "error"), "code"));
}

static bool is_id(const json_t *id)
{
    return json_is_string(id) || json_is_integer(id);
}

static bool is_text(const json_t *string, const char *text)
{
    return text && json_is_string(string) && bytes_equal(json_bytes(string), bytes_of(text));
}

json_t *mcp_message_read(json_t *json, struct mcp_message *message)
{
    json_t *id = json_object_get(json, "id"), *method = json_object_get(json, "method");
    json_t *params = json_member(json, "params");
    *message = (struct mcp_message){0};
    if (!method && (json_object_get(json, "result") || json_object_get(json, "error")))
        return NULL;
    if (id && !is_id(id))
        return rpc_error(NULL, RPC_BAD_MESSAGE, "id: expected a string or an integer");
    message->id = id;
    if (!is_text(json_object_get(json, "jsonrpc"), "2.0"))
        return rpc_error(id, RPC_BAD_MESSAGE, "Expected an object with \"jsonrpc\": \"2.0\"");
    if (!is_text(method, json_string_value(method)))
        return rpc_error(id, RPC_BAD_MESSAGE, "method: expected a string without NUL");
    if (params && !json_is_object(params))
        return rpc_error(id, RPC_BAD_MESSAGE, "params: expected an object");
    message->method = json_string_value(method);
    message->params = params;
    message->is_stateless =
        mcp_message_meta(message, META_VERSION) || mcp_message_meta(message, META_CAPABILITIES);
    return NULL;
}

json_t *mcp_message_meta(const struct mcp_message *message, const char *key)
{
    return json_member(json_member(message->params, "_meta"), key);
}

bool mcp_message_is(const struct mcp_message *message, const char *method)
{
    return message->method && !strcmp(message->method, method);
}

json_t *mcp_message_cancels(const struct mcp_message *message)
{
    json_t *id = json_member(message->params, "requestId");
    bool cancels = !message->id && mcp_message_is(message, "notifications/cancelled");
    return cancels && is_id(id) ? id : NULL;
}

static bool is_encoded(struct bytes text)
{
    return text.size >= strlen(ENCODED_START ENCODED_END) &&
           bytes_start_with(text, ENCODED_START) && bytes_end_with(text, ENCODED_END);
}

void mcp_header_encode(struct buffer *out, struct bytes text)
{
    bool is_plain = text.size && !is_encoded(text);
    for (size_t i = 0; i < text.size; i++)
        is_plain = is_plain && isgraph((unsigned char)text.data[i]);
    if (is_plain) {
        buffer_add(out, text.data, text.size);
        return;
    }
    buffer_add_text(out, ENCODED_START);
    base64_add(out, text);
    buffer_add_text(out, ENCODED_END);
}

static bool header_says(const char *header, struct bytes expected)
{
    if (!header)
        return false;
    struct bytes text = bytes_of(header);
    if (!is_encoded(text))
        return bytes_equal(text, expected);
    text = bytes_after(text, strlen(ENCODED_START));
    text.size -= strlen(ENCODED_END);
    auto_buffer struct buffer decoded = {0};
    return base64_parse(&decoded, text) && bytes_equal(buffer_bytes(&decoded), expected);
}

static json_t *check_version(json_t *id, const char *version)
{
    if (name_index(versions, version) >= 0)
        return NULL;
    json_t *response = rpc_error(id, RPC_UNSUPPORTED_VERSION, "Unsupported protocol version");
    (void)json_object_set_new(json_object_get(response, "error"), "data",
                              json_pack("{s:o, s:o}", "supported", mcp_supported_versions(),
                                        "requested", json_of_text(version)));
    return response;
}

static json_t *refuse_header(json_t *id, const char *header, const char *part)
{
    return rpc_error(id, RPC_HEADER_MISMATCH, "The %s header must be there, and equal %s", header,
                     part);
}

static json_t *check_stateless(const struct mcp_message *message, const struct mcp_headers *headers)
{
    json_t *id = message->id, *version = mcp_message_meta(message, META_VERSION);
    json_t *name = json_member(message->params, "name");
    if (!json_is_string(version) || !json_is_object(mcp_message_meta(message, META_CAPABILITIES)))
        return rpc_error(id, RPC_BAD_PARAMS,
                         "params._meta: expected the string " META_VERSION
                         " and the object " META_CAPABILITIES);
    if (!is_text(version, headers->version))
        return refuse_header(id, "MCP-Protocol-Version", "the version in params._meta");
    if (!header_says(headers->method, bytes_of(message->method)))
        return refuse_header(id, "Mcp-Method", "method");
    if (mcp_message_is(message, "tools/call") && json_is_string(name) &&
        !header_says(headers->name, json_bytes(name)))
        return refuse_header(id, "Mcp-Name", "params.name");
    return check_version(id, headers->version);
}

json_t *mcp_message_check(struct mcp_message *message, const struct mcp_headers *headers)
{
    /* What a client opens with cannot be held to a version that is yet to be agreed. */
    if (!message->is_stateless && mcp_message_is(message, "initialize"))
        return NULL;
    int index = headers->version ? name_index(versions, headers->version) : -1;
    if ((index >= 0 && index < STATELESS_VERSIONS) || mcp_message_is(message, "server/discover"))
        message->is_stateless = true;
    if (message->is_stateless && message->id)
        return check_stateless(message, headers);
    return headers->version ? check_version(message->id, headers->version) : NULL;
}

json_t *mcp_batch_check(const json_t *batch, const struct mcp_headers *headers)
{
    if (headers->version && strcmp(headers->version, BATCHING_VERSION) != 0)
        return rpc_error(NULL, RPC_BAD_MESSAGE,
                         "Only revision " BATCHING_VERSION " has batches; send one message");
    if (!json_array_size(batch) || json_array_size(batch) > BATCH_MAX_MESSAGES)
        return rpc_error(NULL, RPC_BAD_MESSAGE, "A batch has 1 to %d messages", BATCH_MAX_MESSAGES);
    return NULL;
}
