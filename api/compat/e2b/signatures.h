/* Signed file URLs. A client makes one by itself, from a sandbox's token, for one path and either
 * reading or writing. It names no sandbox, so the signature is tried against each token in turn. */
#pragma once

#include "api/http/server/request.h"
#include "sessions/sessions.h"

/* Call this for every sandbox whose token is given out. */
void signatures_add_sandbox(const struct session *session);
/* Finds the sandbox and the token that signed the request's URL. Both are to free(). The sandbox
 * may be running on another replica. */
int signatures_find_signer(const struct request *request, char **ret_id, char **ret_token,
                           struct error *err);
