#pragma once

#include "api/compat/mcp/message.h"
#include "api/http/request.h"

/* Acts on a message that has passed its checks. Returns the response, or NULL if there is to be
 * none: for what is no request, and for a request that was cancelled. */
json_t *mcp_handle(struct request *request, const struct mcp_message *message);
