/* Words what the network has refused as a denial: its target, and a hint that says what to ask for.
 */
#pragma once

#include "network/access.h"
#include "network/gateway.h"

/* Writes NAME or NAME:PORT. */
void refusal_target(const struct refusal *refusal, char *out, size_t size);
/* Does the reverse, for a look-up or an address that was refused inside the sandbox. */
struct refusal refusal_of_target(const char *target);
/* Returns a string to free(). */
char *refusal_hint(const struct refusal *refusal, const struct network_access *access,
                   const char *owner, int64_t network_mb);
