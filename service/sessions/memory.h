/* How sessions count against the memory budget, and which one must go when they outgrow it. */
#pragma once

#include "sessions/registry.h"

/* Makes `memory_budget` count what the session uses now, and returns that measurement. */
struct measurement session_account(struct session *session);
/* Counts bytes that the service is about to write into the session, which the kernel charges to the
 * service instead. ERROR_BUSY if there is no room. */
int session_account_upload(struct session *session, int64_t bytes, struct error *err);

/* What the reaper remembers from one check to the next. Start it at zero. */
struct memory_check {
    int64_t used_bytes; /* by all jobs and sessions */
    int64_t margin;     /* how much they may gain before an ended session's memory is back */
    int64_t checked_at; /* now_us() */
    int64_t next_at;    /* now_us(), before they could have filled the budget */
};
/* Measures all sandboxes together. Returns true if they are about to pass the budget. */
bool memory_check_is_near_budget(struct memory_check *check, const struct session_list *live);
/* After session_account() of each: the session to end, or NULL if the rest fits. Its memory is
 * taken out of `check`. */
struct session *memory_choose_victim(struct memory_check *check, const struct session_list *live);
