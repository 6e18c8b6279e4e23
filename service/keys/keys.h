/* API keys, as the running service sees them. Changes made by `cordon keys` show within a second.
 */
#pragma once

#include "base/error.h"
#include "keys/caller.h"

/* After store_open(). Takes `config.api_key` as an admin key. */
int keys_start(struct error *err);
void keys_stop(void);

/* True once any key has been made, even if all are revoked. */
bool keys_are_required(void);

/* Whether more than one owner may run code now, counting CORDON_API_KEY but not metrics keys. It
 * takes no lock and makes no query, so it is safe to call under any lock. */
bool keys_have_several_owners(void);

/* `secret` is NULL if the request has none. Before any key exists, everyone is the keyless admin.
 * ERROR_UNAUTHORIZED, or ERROR_BUSY past the key's rate: each call counts as one request. */
int keys_authenticate(const char *secret, struct caller *ret, struct error *err);
/* The same for a request that stands in for the key with this `key_serial`, as a sandbox's token
 * does. It is refused unless that very key is in force, and counts against its rate. */
int keys_authenticate_serial(int64_t serial, struct caller *ret, struct error *err);
