/* The record of each session, which outlasts the session, and its checkpoint. */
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
};

struct session_record {
    const char *id, *owner;
    json_t *settings;
    int64_t last_used_at, ended_at;      /* These are 0 until it is paused, and until it ends. */
    const char *end_reason;              /* It is NULL until it ends. */
    const struct keyed_request *made_by; /* It may be NULL, and is never read back. */

    /* These are filled in when a record is read. */
    bool has_checkpoint;
    int64_t paused_at, expires_at;
    const char *pause_reason; /* It is NULL if the service died while the session ran. */
};

/* Adds all or none. `checkpoints` is NULL, or has one for each, and they are then on disk when this
 * returns. */
int store_sessions_add(const struct session_record *records, const struct checkpoint *checkpoints,
                       size_t count, struct error *err);
/* If the session has a checkpoint, that takes the definition and `expires_at` of this one. */
int store_sessions_set_settings(json_t *settings, const struct checkpoint *checkpoint,
                                struct error *err);
/* Records the times and the reason of the session with that id. That waits for the commit only if
 * it `has_checkpoint`, from which a crash would bring it back. */
void store_sessions_end(const struct session_record *record);
/* Of the sessions that are on record as running, pauses those with a checkpoint, and ends the
 * others. `reason` must be a constant. */
void store_sessions_recover(const char *reason);
/* Ends the sessions that were paused before `cutoff`, or whose lifetime has run out in a pause. */
int store_sessions_expire(int64_t cutoff, struct error *err);
int64_t store_sessions_count_paused(void);

typedef void session_visitor(void *context, const struct session_record *record);
/* Visits the session, if there is one. */
int store_sessions_find(const char *id, session_visitor *visit, void *context, struct error *err);
/* Visits those that have a checkpoint, and a lifetime that is not over. `owner` may be NULL. */
int store_sessions_find_expiring(const char *owner, session_visitor *visit, void *context,
                                 struct error *err);
/* Lists everyone's sessions if `owner` is NULL. `short_id` may be NULL too. */
int store_sessions_list(const char *owner, const char *short_id, const struct page *page,
                        json_t *(*describe)(const struct session_record *), json_t **ret,
                        struct error *err);

/* Replaces the session's checkpoint, which is on disk when this returns. */
int store_checkpoint_save(const struct checkpoint *checkpoint, struct error *err);
/* Records that the session is paused with the checkpoint that it has. False if it has none. */
bool store_checkpoint_fall_back(const char *session_id, const char *reason);
/* The next two fail with -ESHUTDOWN if the session has none, as when it has expired.
 * `ret_behind_since` is when it was saved if the session ran on after that, and otherwise 0. */
int store_checkpoint_open(const char *session_id, struct image *ret_image, json_t **ret_definition,
                          int64_t *ret_behind_since, struct error *err);
/* Records that the session runs again. */
int store_checkpoint_resume(const char *session_id, struct error *err);
