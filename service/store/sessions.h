/* The record of each session, which outlasts the session, and its checkpoint.
 *
 * In a shared database, a write about a session names the `lease` under which this replica holds it
 * (session_claims.h), and fails with -ENOLINK if that is no longer so. On SQLite it is 0. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"
#include "store/images.h"
#include "store/keyed_results.h"
#include "store/page.h"

/* What a session comes back from after a pause or a crash. It has at most one, until it ends. Times
 * are wall_us() times, or 0. */
struct checkpoint {
    const char *session_id, *owner;
    const struct image *image;
    const json_t *definition; /* It is stored encrypted. */
    int64_t saved_at, expires_at, last_used_at;
    const char *pause_reason; /* NULL if the session runs on */
    int64_t max_bytes;        /* the owner's quota, or 0 if nothing was stored for this */
    int64_t lease;
    /* Unless it is 0, the session is starting to run, and its owner may run this many. */
    int64_t max_running;
};

struct session_record {
    const char *id, *owner;
    json_t *settings;
    int64_t last_used_at, ended_at;      /* These are 0 until it is paused, and until it ends. */
    const char *end_reason;              /* It is NULL until it ends. */
    const struct keyed_request *made_by; /* It may be NULL, and is never read back. */
    int64_t lease;

    /* These are filled in when a record is read. */
    bool has_checkpoint;
    int64_t paused_at, expires_at;
    const char *pause_reason; /* It is NULL if the service died while the session ran. */
    const char *node;         /* It is NULL if that had no name. */
    json_t *definition;       /* It is NULL if it is damaged, and in store_sessions_list(). */

    /* And these, when it is read from a shared database. */
    bool lease_has_ended;
    bool has_jobs; /* One of its calls is on record as queued or running. */
};

/* Adds all or none. There is a checkpoint for each. One that has no image only describes its
 * session, and the others are on disk when this returns. */
int store_sessions_add(const struct session_record *records, const struct checkpoint *checkpoints,
                       size_t count, struct error *err);
/* If the session has a checkpoint, that takes the definition and `expires_at` of this one. */
int store_sessions_set_settings(json_t *settings, const struct checkpoint *checkpoint,
                                struct error *err);
/* Records the times and the reason of the session with that id. On SQLite it cannot fail, and waits
 * for the commit only if it `has_checkpoint`, from which a crash would bring it back. */
int store_sessions_end(const struct session_record *record, struct error *err);
/* Of the sessions that are on record as running, and that have no lease, pauses those with a
 * checkpoint, and ends the others. `reason` must be a constant. */
void store_sessions_recover(const char *reason);
/* Ends the sessions that were paused before `cutoff`, or whose lifetime has run out in a pause. */
int store_sessions_expire(int64_t cutoff, struct error *err);
int64_t store_sessions_count_paused(void);

typedef void session_visitor(void *context, const struct session_record *record);
/* Visits the session, if there is one. */
int store_sessions_find(const char *id, session_visitor *visit, void *context, struct error *err);
/* Visits those with a lifetime that is not over. On SQLite, only those that have a checkpoint are
 * known. `owner` may be NULL. */
int store_sessions_find_expiring(const char *owner, session_visitor *visit, void *context,
                                 struct error *err);
/* Appends the ids of all of those. */
int store_sessions_find_expiring_ids(struct strings *ids, struct error *err);
/* Lists everyone's sessions if `owner` is NULL. `short_id` may be NULL too. */
int store_sessions_list(const char *owner, const char *short_id, const struct page *page,
                        json_t *(*describe)(const struct session_record *), json_t **ret,
                        struct error *err);

/* Replaces the session's checkpoint, which is on disk when this returns. */
int store_checkpoint_save(const struct checkpoint *checkpoint, struct error *err);
/* Records that the session is paused with the checkpoint that it has. Returns 0 if it has none. */
int store_checkpoint_fall_back(const char *session_id, int64_t lease, const char *reason,
                               int64_t paused_at, struct error *err);
/* The next two fail with -ESHUTDOWN if the session has none, as when it has expired.
 * `ret_behind_since` is when it was saved if the session ran on after that, and otherwise 0. */
int store_checkpoint_open(const char *session_id, struct image *ret_image, json_t **ret_definition,
                          int64_t *ret_behind_since, struct error *err);
/* Records that the session runs again. */
int store_checkpoint_resume(const char *session_id, const char *owner, int64_t lease,
                            int64_t max_running, struct error *err);
