/* An uplink is one sandbox's way to the gateway. It stays closed until the sandbox first looks up a
 * name, so a run that does not use the network pays for none of it.
 *
 * A service that allows no network has no uplinks, and every function here accepts NULL. Several
 * threads may use one at once, except for uplink_free(). */
#pragma once

#include "network/access.h"
#include "network/gateway.h"
#include "sandbox/sandbox.h"

struct uplink;

/* Call it after gateway_start(). */
int uplinks_start(struct error *err);
void uplinks_stop(void);

/* Call it before the sandbox's program starts, and free the result before the sandbox. `access` has
 * been granted to `owner`, and is copied. */
struct uplink *uplink_new(struct sandbox *sandbox, const struct network_access *access,
                          const char *owner, const struct limits *limits);
/* Ends its connections. */
void uplink_free(struct uplink *uplink);

/* Starts another call of a session, which gets the whole of network_mb again. If the owner's key
 * has been rotated, the new key's ceiling applies from here on. */
void uplink_renew(struct uplink *uplink);
/* Replaces what it may reach, and ends its connections. */
void uplink_set_access(struct uplink *uplink, const struct network_access *access);
/* `ret` is overwritten with a copy. */
void uplink_get_access(struct uplink *uplink, struct network_access *ret);

/* This is -1 until the uplink first opens. Then it is readable while there is a refusal to read. */
int uplink_refusal_fd(const struct uplink *uplink);
bool uplink_next_refusal(struct uplink *uplink, struct refusal *ret);
/* Returns a hint for the program's author, to free(). */
char *uplink_explain(struct uplink *uplink, const struct refusal *refusal);

/* Waits briefly for the gateway to pass on what a program that has ended left behind. */
void uplink_settle(struct uplink *uplink);
/* As gateway_take_destinations(). */
struct destination *uplink_take_destinations(struct uplink *uplink, size_t *ret_count);
