/* How sessions count against the memory budget, and which one must go when they outgrow it. */
#pragma once

#include "sessions/registry.h"

#define MEMORY_REASON "sessions together outgrew the service's memory budget"

/* Makes `memory_budget` count what the session uses now, and returns that measurement. */
struct measurement session_account(struct session *session);
/* Counts bytes that the service is about to write into the session, which the kernel charges to the
 * service instead. ERROR_BUSY and -ENOMEM if there is no room. */
int session_account_upload(struct session *session, int64_t bytes, struct error *err);

/* Saving variables makes a copy of them, so all sessions at once could double the memory in use.
 * This waits until the copies under way leave room for the session's, or until `deadline`. Pass its
 * result to the second function when the copy is gone. */
int64_t memory_begin_copy(struct session *session, int64_t deadline);
void memory_end_copy(int64_t bytes);

/* What the reaper remembers from one check to the next. Start it at zero. */
struct memory_check {
    int64_t used_bytes;   /* by all jobs and sessions */
    int64_t margin;       /* how much they may gain before an ended session's memory is back */
    int64_t leaving;      /* the part of `used_bytes` that victims are about to give back */
    int64_t checked_at;   /* now_us() */
    int64_t idle_grew_at; /* now_us(), when idle sessions were last seen to grow */
    int64_t next_at;      /* now_us(), before they could have filled the budget */
};
/* Measures all sandboxes together. Returns true if they are about to pass the budget. */
bool memory_check_is_near_budget(struct memory_check *check, const struct session_list *live);
/* Whether the sessions that are being paused must give their memory back at once. */
bool memory_cannot_wait_for_pauses(const struct memory_check *check);

/* Returns the idle session that this owner would give up first, or NULL. */
struct session *memory_choose_idle(const char *owner, const struct session_list *live);

struct victim {
    struct session *session; /* NULL if the rest fits */
    bool is_idle, is_growing;
};
/* After session_account() of each: the session to pause, or to end if none is idle. */
struct victim memory_choose_victim(struct memory_check *check, const struct session_list *live);
