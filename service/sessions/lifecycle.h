/* The changes of a session's state, for this layer. lifecycle.c describes them. */
#pragma once

#include "sessions/session.h"
#include "store/sessions.h"

/* Makes new sessions ready, all or none. Each has a checkpoint, as in store_sessions_add(). */
int sessions_publish(struct session *const *sessions, struct checkpoint *checkpoints,
                     const struct keyed_request *made_by, size_t count, struct error *err);

/* As session_check(), and it also puts off the idle timeout. */
int session_touch(struct session *session, struct error *err);
/* As session_check(), and it also fails once its sandbox is being taken away. */
int session_check_sandbox(struct session *session, struct error *err);
/* A session that ends makes any step fail, or find less than there was. This returns `r`, unless it
 * has ended, which is then the error. */
int session_unless_ended(struct session *session, int r, struct error *err);

/* An activity keeps the session from being idle, and holds a reference to it. If the session is
 * paused, this returns 1 with a hold instead. Use session_use() from use.h, which resumes it.
 */
int session_begin_activity(struct session *session, enum activity activity, struct error *err);
/* Trades a hold for an activity, so that nothing comes between the two. */
void session_turn_hold_into(struct session *session, enum activity activity);
void session_end_activity(struct session *session, enum activity activity);

/* Waits for the calls that came before, and for requests about files, and claims it (claims.h).
 * `hangup` may be NULL. */
int session_hold(struct session *session, const struct hangup *hangup, struct error *err);
/* Claims a held session until the end of the hold. */
int session_claim(struct session *session, struct error *err);
/* Waits only for another hold, and then only until `deadline`, which is -ETIMEDOUT. */
int session_hold_at_once(struct session *session, int64_t deadline, struct error *err);
/* Holds it for a pause that it cannot refuse, unless it is busy. It never waits. */
bool session_hold_if_idle(struct session *session);
/* Lets it run on after that hold. Returns false if its processes have been killed already. */
bool session_call_off_pause(struct session *session);
void session_end_hold(struct session *session);
/* Returns false if one of that kind is still going on at `deadline`. */
bool session_await_activities(struct session *session, enum activity activity, int64_t deadline);
/* Returns false unless it is paused and not held, or has ended, by `deadline`. */
bool session_await_pause(struct session *session, int64_t deadline);

/* Kills the processes of a held session, but leaves its files to be saved. */
void session_kill_processes(struct session *session);
/* Fails the uploads in progress, and whatever else would use its sandbox from here on. */
void session_abandon_sandbox(struct session *session);

/* The next two need a hold, and the checkpoint must be in the store already. */

/* It takes the sandbox and all in it from `donor`, which nobody else can see, and leaves its own
 * there. A paused session must have a place in the registry first. */
int session_replace_sandbox(struct session *session, struct session *donor, struct error *err);
/* `reason` completes "The session was paused, because …". `paused_at` must be the time that the
 * store has, since later views come from there. Its processes are gone on return. */
int session_become_paused(struct session *session, const char *reason, int64_t paused_at,
                          struct error *err);
/* No session's sandbox is replaced while this is locked. It is taken before all other locks. */
extern pthread_mutex_t sandboxes_lock;

/* As session_delete(), for one that runs here. */
void session_end(struct session *session, const char *reason);
/* Kills every claimed session, because the lease has ended, and stores nothing of that. Those that
 * have a checkpoint live on. */
void sessions_lose_claims(void);
/* These are the two halves of session_end(). The first never waits, and returns false if the
 * session had ended already. Otherwise the second must follow. */
bool session_begin_ending(struct session *session, const char *reason);
void session_finish_ending(struct session *session);

/* From here on no session starts or resumes. All are to be paused by `deadline`. */
void sessions_refuse_starts(int64_t deadline);
/* Returns that deadline, or NEVER. */
int64_t sessions_stop_deadline(void);
int sessions_check_may_start(struct error *err);
