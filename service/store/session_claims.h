/* Which replica holds a session, in a shared database. A replica claims one by putting its lease in
 * the session's row, which then no other can change. */
#pragma once

#include "store/sessions.h"

/* Returns 1, or 0 if the session has ended or is held already. */
int store_session_claim(const char *id, int64_t lease, struct error *err);
/* Gives up a paused session, if it is held under the record's lease. If the pause is not on record
 * yet, it gets the record's `paused_at` and `pause_reason`. */
int store_session_release(const struct session_record *record, struct error *err);
/* Of the sessions that ended leases held, pauses those with a checkpoint, and ends the others. */
int store_sessions_release_abandoned(struct error *err);

struct session_claim {
    int64_t lease; /* It is 0 if none holds the session. */
    bool is_live;  /* It exists, and has not ended. */
    /* These are arrays, of leases and of the names of languages. Either may be NULL. */
    json_t *refused_by, *languages;
};
void session_claim_free(struct session_claim *claim);
#define auto_claim __attribute__((cleanup(session_claim_free)))

/* Replaces what `claim` holds. */
int store_session_find_claim(const char *id, struct session_claim *claim, struct error *err);
/* Records that the lease's replica cannot resume the session, which is remembered for a moment. */
int store_session_refuse(const char *id, int64_t lease, struct error *err);

/* These store when a running session was last used, and a language in which it has had a call.
 * They go with the next commit, and do not wait. */
void store_session_note_use(const char *id, int64_t lease, int64_t last_used_at);
void store_session_note_language(const char *id, int64_t lease, const char *language);

/* Fails with ERROR_BUSY if `more` sessions would leave the owner with over `max_running` on all
 * replicas together. This is only a forecast: the write that starts them checks again. */
int store_sessions_check_running(const char *owner, size_t more, int64_t max_running,
                                 struct error *err);
/* That refusal is -EUSERS. It also serves without a shared database. */
int refuse_past_sessions_per_key(size_t more, struct error *err);
