/* Leaves a session to another replica of a shared database, when this one is stopping or cannot
 * resume it. The request then fails with -EREMOTE, and sessions_locate() says where to try next. */
#pragma once

#include "nodes/nodes.h"
#include "sessions/session.h"

/* Whether this replica is stopping, and shares its sessions with others. */
bool sessions_are_leaving(void);
/* Waits until the session is paused and settled, and then fails. Without another replica, that is
 * the refusal of a service that is stopping. */
int session_hand_over(struct session *session, struct error *err);
/* Returns `r`, unless it is a refusal that came of the stop. Then it hands the session over. */
int session_unless_leaving(struct session *session, int r, struct error *err);

/* Returns `r`, with which a held session has failed to resume, unless another replica may succeed.
 */
int session_unless_passed_on(struct session *session, int r, struct error *err);
/* Returns 1 with the replica that should resume a paused session in place of this one, or else 0.
 * `refused_by` is as in a struct session_claim. */
int sessions_find_successor(const json_t *refused_by, struct peer *ret, struct error *err);
