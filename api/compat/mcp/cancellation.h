/* notifications/cancelled comes on another connection than the call that it names, and perhaps to
 * another replica, so calls are listed while they run. A call's id is unique only for its client.
 * Clients are told apart by their key, and by the Mcp-Session-Id that `initialize` gave them, which
 * has no state behind it. */
#pragma once

#include "api/http/server/request.h"
#include "base/codec.h"

struct active_call {
    struct request *request;
    bool is_stateless;
    char key[SHA256_HEX_SIZE]; /* It is empty if the call is not listed. */
    _Atomic bool is_cancelled;
    struct active_call *next;
};

void calls_add(struct active_call *call, const json_t *id);
void calls_remove(struct active_call *call);
/* `request` is the one that brought the notification. */
void calls_cancel(const struct request *request, const json_t *id);
