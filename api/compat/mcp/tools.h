/* tools.json describes the tools to the model, and its schemas decide which arguments are
 * known and which are required. Those are named as in the native API, so that its messages and
 * hints ("raise limits.timeout_ms") are advice that a model can follow. */
#pragma once

#include "api/http/server/request.h"
#include "jobs/jobs.h"

/* Returns a copy of tools.json, which also tells what this caller's code may reach and install. */
json_t *tools_describe(const struct caller *caller);
/* Returns the tool of that name, or NULL. */
const json_t *tools_find(const json_t *name);
/* Gives the result, which also tells of any refusal. It fails with -EREMOTE if the call's session
 * is on another replica, and otherwise only for a fault of the service, which it logs. */
int tools_call(const json_t *tool, json_t *arguments, struct request *request, struct hangup hangup,
               json_t **ret, struct error *err);
