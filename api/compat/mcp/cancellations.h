/* notifications/cancelled, which comes on another connection than the request that it names.
 *
 * A request's id is unique only for its client. Clients are told apart by their key, and by the
 * Mcp-Session-Id that `initialize` gave them, which is a label and has no state behind it. */
#pragma once

#include <stdatomic.h>

#include "api/http/request.h"
#include "base/codec.h"

#define CLIENT_HEADER "Mcp-Session-Id"

/* Zero-initialised, it is not listed. */
struct cancellable {
    char key[SHA256_HEX_SIZE];
    _Atomic bool is_cancelled;
    struct cancellable *next;
};

/* Lists it, until cancellable_end(). */
void cancellable_begin(struct cancellable *call, const struct request *request, const json_t *id);
void cancellable_end(struct cancellable *call);

/* `request` is the one that brought the notification. */
void cancellation_deliver(const struct request *request, const json_t *id);
