/* Saving a session, and going on from what was saved. Each of the first five takes its turn among
 * the session's calls, and leaves the session as it was if it fails. `hangup` may be NULL.
 * sessions_create() starts a new session from a snapshot. */
#pragma once

#include "sessions/sessions.h"

enum { MAX_FORK_COUNT = 64 };

/* Gives the snapshot as the API shows it. `metadata` may be NULL. */
int session_snapshot(struct session *session, json_t *metadata, bool files_only,
                     const struct hangup *hangup, json_t **ret, struct error *err);
/* The snapshot may be another session's, of the same owner. */
int session_restore(struct session *session, const char *snapshot_id, const struct hangup *hangup,
                    struct error *err);
/* Makes all or none. They belong to the session's owner. `options` may be NULL. */
int session_fork(struct session *session, size_t count, const struct session_options *options,
                 const struct hangup *hangup, struct session_list *ret, struct error *err);
/* It does nothing to one that is paused. */
int session_pause(struct session *session, const struct hangup *hangup, struct error *err);
/* Pauses it, and has its lifetime run out now: see `struct lifetime`. -EALREADY if it had. */
int session_suspend(struct session *session, bool files_only, const struct hangup *hangup,
                    struct error *err);

/* The same for a request with an Idempotency-Key. A repeat gives what the first one made. */
int session_snapshot_once(struct session *session, const char *key, json_t *metadata, json_t **ret,
                          struct error *err);
int session_fork_once(struct session *session, const char *key, size_t count,
                      struct session_list *ret, struct error *err);

/* Another owner's is ERROR_NOT_FOUND, too. `session_id` may be NULL. */
int snapshots_find(const struct caller *caller, const char *id, json_t **ret, struct error *err);
int snapshots_list(const struct caller *caller, const char *session_id, struct page page,
                   json_t **ret, struct error *err);
int snapshots_remove(const struct caller *caller, const char *id, struct error *err);
