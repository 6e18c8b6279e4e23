/* Pausing a session, and resuming it. */
#pragma once

#include "sessions/create.h"
#include "sessions/lifecycle.h"

/* Needs a hold and a claim. With `drops_variables`, a suspended session gets only its files back.
 */
int session_resume(struct session *session, bool drops_variables, struct error *err);

/* Gives a held session, paused or not, the image's state. The image becomes its checkpoint, unless
 * it `is_checkpoint` already. After a failure the session is as it was. */
int session_load(struct session *session, const struct image *image,
                 const struct load_options *options, bool is_checkpoint, struct error *err);

/* Returns the sentence that says why a held session is paused, to free(). `behind_since` is from
 * store_checkpoint_open(). */
char *session_describe_pause(const struct session *session, int64_t behind_since);

#define LOST_SANDBOX_REASON "its sandbox was lost"
/* Its sandbox has died, as when the template did. This begins to take it back to its checkpoint,
 * and does not wait. While another thread holds it, that is left to the reaper's next check. It
 * returns false if the session must be ended instead. */
bool session_survive_lost_sandbox(struct session *session);
/* After a call, this does one or the other if the sandbox has died. */
void session_notice_lost_sandbox(struct session *session);

/* Begins to pause the session, unless it is busy, and does not wait. If it cannot be saved, it
 * goes back to its checkpoint, or ends. `reason` is a constant that completes "The session was
 * paused, because …". */
bool session_pause_if_idle(struct session *session, const char *reason);
/* Begins to pause the session as the service stops. It aims to be done by sessions_stop_deadline().
 */
void session_pause_for_stop(struct session *session);
/* Begins to pause a session whose lifetime has run out, busy or not. */
void session_suspend_expired(struct session *session);
/* Waits for all that these have begun. */
void sessions_await_pauses(void);
