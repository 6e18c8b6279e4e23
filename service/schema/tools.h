/* What a caller says about tools. exec/tool_server.h is how a program calls them. */
#pragma once

#include "schema/request.h"

/* Refuses tools for a language that cannot call them. */
int complete_tools(struct job_request *request, struct error *err);

/* Validates the body of POST /jobs/{id}/tool_results, and borrows its array. Each element has an
 * "id" of its own, and either an "error" that is a string, or a "value". */
int tool_results_read(const json_t *body, json_t **ret, struct error *err);
