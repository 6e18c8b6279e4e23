/* Which replica may change a session, when they share a database.
 *
 * A replica *claims* a session by putting its lease in the session's row. It keeps the claim while
 * the session runs, and takes one on a paused session for as long as it holds or changes that. Each
 * new claim reads the row again, since the session may have run elsewhere meanwhile.
 *
 * To *settle* a session is to store that it has ended, or to give up the claim on a paused one. If
 * that fails, it stays in the registry and is settled later.
 *
 * On SQLite every session belongs to the one server, and these only take the lock. */
#pragma once

#include "sessions/session.h"
#include "store/sessions.h"

/* Locks `row_lock` until the end of the block, claims the session, and declares the result as `r`.
 * That is -EREMOTE if another replica has it, and 0 for one that has ended. */
#define CHANGE_SESSION(session, r, err)         \
    int r = session_begin_change(session, err); \
    __attribute__((cleanup(session_end_change), unused)) struct session *in_change = (session)
int session_begin_change(struct session *session, struct error *err);
void session_end_change(struct session **session);

int session_settle(struct session *session, struct error *err);
/* Brings a session that is not claimed up to date. It has the failures of a claim. */
int session_refresh(struct session *session, struct error *err);
/* Gives a new object for a session's record, or NULL if there is none. Its `lease` is the row's. */
int session_read(const char *id, struct session **ret, struct error *err);
int refuse_elsewhere(struct error *err);

/* Lets other replicas' lists see when it was last used. It writes at most once a second, and never
 * waits. */
void session_share_last_use(struct session *session);
/* Lets other replicas know that it needs this language. It never waits. */
void session_share_language(struct session *session, const struct language *language);

/* Settles those for which that has failed before. */
int sessions_settle(struct error *err);
