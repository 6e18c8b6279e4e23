/* The tools. tools.json describes them to the model, and its schemas decide which arguments are
 * known and which are required. Those are named as in the native API, so that its messages and
 * hints ("raise limits.timeout_ms") are advice that a model can follow. */
#pragma once

#include "api/compat/mcp/reply.h"
#include "api/http/request.h"
#include "schema/fields.h"
#include "sessions/sessions.h"

/* The array of tools.json, to share and never to change. */
json_t *tools_describe(void);
/* One of those, or NULL. */
const json_t *tools_find(const json_t *name);
/* The result, which also tells of any refusal. NULL, having logged why, if the service failed. */
json_t *tools_call(const json_t *tool, json_t *arguments, struct request *request,
                   struct hangup hangup);

/* The rest is for the tools themselves. */

struct tool_call {
    struct request *request;
    struct hangup hangup;
    json_t *arguments;       /* a copy to change freely, without session_id */
    struct session *session; /* the one that session_id names, or NULL */
    struct reply reply;
};

typedef int tool_function(struct tool_call *call, struct error *err);
tool_function tool_run_code, tool_analyze_code, tool_write_file, tool_read_file;
