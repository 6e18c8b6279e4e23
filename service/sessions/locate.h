/* Which replica must answer a request about a session. Each function returns 1 with another
 * replica, or 0 if this one can answer, as it always can without a shared database.
 *
 * The answer can be out of date at once. Whatever then finds or uses the session fails with
 * -EREMOTE, having changed nothing, and the caller must locate it again. */
#pragma once

#include "base/error.h"

struct peer;

/* That is the replica which holds it. A paused session is held by none. It goes to another only if
 * this one is draining, lacks one of its languages, or has just failed to resume it. `id` may also
 * be an E2B sandbox's. */
int sessions_locate(const char *id, struct peer *ret, struct error *err);
/* The same for the session that has an open port with this label. */
int sessions_locate_port(const char *label, struct peer *ret, struct error *err);

/* Gives session_secret() of a live sandbox, to free(), so that a token can be checked before its
 * request is passed on. ERROR_NOT_FOUND if there is none. */
int sessions_read_secret(const char *id, char **ret, struct error *err);
