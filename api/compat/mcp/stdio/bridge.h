#pragma once

#include "api/compat/mcp/stdio/own_service.h"

/* Serves MCP on standard input and output, a message to a line, until the input has ended and all
 * is answered, or until a signal or a closed output cancels the rest. Fails if `own`, which need
 * not have been started, ends first. */
int bridge_run(const struct upstream *upstream, const struct own_service *own, struct error *err);
