/* JSON-RPC messages, and what each revision of MCP asks of them. These are pure functions of
 * untrusted input.
 *
 * Revisions come in two styles. In the older, a client opens with `initialize`. In the stateless
 * one, each request names its revision in `params._meta`, and repeats parts of itself in headers.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "base/buffer.h"

#define CLIENT_HEADER "Mcp-Session-Id"
#define META_VERSION "io.modelcontextprotocol/protocolVersion"
#define META_CAPABILITIES "io.modelcontextprotocol/clientCapabilities"
#define META_SERVER "io.modelcontextprotocol/serverInfo"

enum rpc_code {
    RPC_BAD_JSON = -32700,
    RPC_BAD_MESSAGE = -32600,
    RPC_UNKNOWN_METHOD = -32601,
    RPC_BAD_PARAMS = -32602,
    RPC_SERVER_FAULT = -32603,
    RPC_HEADER_MISMATCH = -32020,
    RPC_UNSUPPORTED_VERSION = -32022,
    RPC_ELSEWHERE = -32099, /* The call's session is on another replica. It is never sent. */
};

/* Each is NULL if it is absent. */
struct mcp_headers {
    const char *version, *method, *name;
};

/* It borrows from the JSON that it was read from. */
struct mcp_message {
    json_t *id;         /* It is NULL unless the message is a request. */
    const char *method; /* It is NULL for a client's response. */
    json_t *params;     /* This is an object, or NULL. */
    bool is_stateless;
};

/* The functions that check return NULL if all is well, and else the error to answer with. */
json_t *mcp_message_read(json_t *json, struct mcp_message *message);
/* This also settles `is_stateless`, in which the headers have a say. */
json_t *mcp_message_check(struct mcp_message *message, const struct mcp_headers *headers);
json_t *mcp_batch_check(const json_t *batch, const struct mcp_headers *headers);

/* Returns what `params._meta` has under this key, or NULL. */
json_t *mcp_message_meta(const struct mcp_message *message, const char *key);
bool mcp_message_is(const struct mcp_message *message, const char *method);
/* Returns the id of the request that a notification cancels, or NULL for any other message. */
json_t *mcp_message_cancels(const struct mcp_message *message);

json_t *mcp_supported_versions(void);
/* Returns the version that answers an `initialize` that asks for `wanted`. */
const char *mcp_agree_on_version(const char *wanted);

/* These return whole responses. `id` may be NULL, and `result` is taken over. */
json_t *rpc_result(json_t *id, json_t *result);
json_t *rpc_error(json_t *id, enum rpc_code code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Returns 0 for a result. */
int rpc_error_code(const json_t *response);

/* Appends text in the form that a header can carry, whatever it holds. */
void mcp_header_encode(struct buffer *out, struct bytes text);
