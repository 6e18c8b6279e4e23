/* How a request gets at a session's sandbox, whether the session is running or paused. */
#pragma once

#include "sessions/lifecycle.h"

/* Begins an activity, having resumed the session if it was paused. */
int session_use(struct session *session, enum activity activity, struct error *err);
/* Begins ACTIVITY_FILES. If the session was suspended, it comes back with its files alone. */
int session_use_without_variables(struct session *session, struct error *err);

/* Does what session_use() does for ACTIVITY_FILES until the end of the block, and declares the
 * result as `r`. */
#define USE_SESSION_FILES(session, r, err)                                     \
    int r = session_use(session, ACTIVITY_FILES, err);                         \
    __attribute__((cleanup(session_end_use), unused)) struct session *in_use = \
        (r) < 0 ? NULL : (session)
void session_end_use(struct session **session);
