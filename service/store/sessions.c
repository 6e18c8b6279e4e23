#include "store/sessions.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/json.h"
#include "store/images_shared.h"
#include "store/retention.h"
#include "store/seal.h"
#include "store/store.h"

/* Checkpoints */

/* A paused session is about to run on this replica. */
static int take_place(struct db *db, const struct checkpoint *checkpoint, struct error *err)
{
    auto_rows struct rows rows =
        db_query(db,
                 "UPDATE sessions SET node = ? WHERE id = (SELECT session FROM checkpoints"
                 " WHERE session = ? AND paused_at IS NOT NULL) RETURNING owner",
                 sql_text(config.node), sql_text(checkpoint->session_id));
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    auto_free char *owner = xstrdup(row_text(&rows, 0));
    rows_close(&rows);
    return sessions_take_places(db, owner, 1, checkpoint->max_running, err);
}

int checkpoint_write(struct db *db, const struct checkpoint *checkpoint, struct error *err)
{
    auto_buffer struct buffer definition = {0};
    image_encrypt_json(checkpoint->image, checkpoint->session_id, checkpoint->definition,
                       &definition);
    /* The session may have ended meanwhile, and the image may be that of a deleted snapshot. */
    int r = images_lock(db, checkpoint->owner, err);
    if (r < 0)
        return r;
    r = db_run(db, err,
               "INSERT INTO checkpoints (session, image, saved_at, paused_at, expires_at, reason,"
               " definition) SELECT id, images.number, ?3, CASE WHEN ?5 IS NOT NULL THEN ?3 END,"
               " nullif(?4, 0), ?5, ?6 FROM sessions, images"
               " WHERE id = ?1 AND ended_at IS NULL AND images.number = ?2"
               " ON CONFLICT (session) DO UPDATE SET image = ?2, saved_at = ?3,"
               " paused_at = excluded.paused_at, expires_at = excluded.expires_at, reason = ?5,"
               " definition = ?6",
               sql_text(checkpoint->session_id), sql_int(checkpoint->image->number),
               sql_int(checkpoint->saved_at), sql_int(checkpoint->expires_at),
               sql_text(checkpoint->pause_reason), sql_blob(buffer_bytes(&definition)));
    if (r == 0)
        r = db_run(db, err, "DELETE FROM checkpoints WHERE session = ?",
                   sql_text(checkpoint->session_id));
    /* Paused sessions have no bound on their number, so their definitions count in the quota. */
    if (r >= 0 && checkpoint->pause_reason)
        r = db_run(db, err, "UPDATE images SET size = size + ? WHERE number = ?",
                   sql_int((int64_t)definition.size), sql_int(checkpoint->image->number));
    if (r >= 0)
        r = db_run(db, err, "UPDATE sessions SET last_used_at = nullif(?, 0) WHERE id = ?",
                   sql_int(checkpoint->last_used_at), sql_text(checkpoint->session_id));
    return r < 0 ? r : images_check_quota(db, checkpoint->owner, checkpoint->max_bytes, err);
}

static int replace_checkpoint(struct db *db, void *argument, struct error *err)
{
    const struct checkpoint *checkpoint = argument;
    int r = session_fence(db, checkpoint->session_id, checkpoint->lease, err);
    if (r >= 0 && !checkpoint->pause_reason)
        r = take_place(db, checkpoint, err);
    return r < 0 ? r : checkpoint_write(db, checkpoint, err);
}

int store_checkpoint_save(const struct checkpoint *checkpoint, struct error *err)
{
    int r = write_for_owner(checkpoint->owner, replace_checkpoint, (void *)checkpoint, err);
    if (r < 0)
        return r;
    images_sync();
    images_collect();
    return 0;
}

static int refuse_expired(struct error *err)
{
    return as_failure(error_set(err, ERROR_CONFLICT, ESHUTDOWN, NULL,
                                "The session has ended while it was paused; create another."));
}

int store_checkpoint_open(const char *session_id, struct image *ret_image, json_t **ret_definition,
                          int64_t *ret_behind_since, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT image, definition, nullif(saved_at, paused_at) FROM checkpoints"
                 " WHERE session = ?",
                 sql_text(session_id));
    if (!rows_next(&rows)) {
        int r = rows_check(&rows, err);
        return r < 0 ? r : refuse_expired(err);
    }
    *ret_behind_since = row_int(&rows, 2);
    int r = image_find(db, row_int(&rows, 0), ret_image, err);
    return r < 0 ? r
                 : image_decrypt_json(ret_image, session_id, row_bytes(&rows, 1), ret_definition,
                                      err);
}

static int mark_running(struct db *db, void *argument, struct error *err)
{
    const struct checkpoint *checkpoint = argument;
    int r = session_fence(db, checkpoint->session_id, checkpoint->lease, err);
    if (r >= 0)
        r = take_place(db, checkpoint, err);
    return r < 0
               ? r
               : db_run(db, err,
                        "UPDATE checkpoints SET paused_at = NULL, reason = NULL WHERE session = ?",
                        sql_text(checkpoint->session_id));
}

int store_checkpoint_resume(const char *session_id, const char *owner, int64_t lease,
                            int64_t max_running, struct error *err)
{
    struct checkpoint checkpoint = {session_id, .lease = lease, .max_running = max_running};
    int r = write_for_owner(max_running ? owner : NULL, mark_running, &checkpoint, err);
    return r == 0 ? refuse_expired(err) : r;
}

static int mark_paused(struct db *db, void *argument, struct error *err)
{
    const struct session_record *record = argument;
    int r = session_fence(db, record->id, record->lease, err);
    if (r < 0)
        return r;
    return db_run(db, err, "UPDATE checkpoints SET paused_at = ?, reason = ? WHERE session = ?",
                  sql_int(record->paused_at), sql_text(record->pause_reason), sql_text(record->id));
}

int store_checkpoint_fall_back(const char *session_id, int64_t lease, const char *reason,
                               int64_t paused_at, struct error *err)
{
    struct session_record record = {session_id, .lease = lease, .paused_at = paused_at,
                                    .pause_reason = reason};
    return db_write(mark_paused, &record, err);
}

/* Starting and ending */

struct addition {
    const struct session_record *records;
    const struct checkpoint *checkpoints;
    size_t count;
};

/* The definition of a sandbox that has no checkpoint is stored only for the other replicas, which
 * must be able to list it and to check its signed URLs. */
static int share_definition(struct db *db, const struct checkpoint *checkpoint, struct error *err)
{
    if (!store_is_shared() || !checkpoint->expires_at)
        return 0;
    auto_free char *name = xformat("session %s", checkpoint->session_id);
    auto_buffer struct buffer text = {0};
    auto_buffer struct buffer sealed = {0};
    json_add_to(&text, checkpoint->definition, 0);
    seal_bytes(&sealed, name, buffer_bytes(&text));
    return db_run(db, err,
                  "WITH timed AS (UPDATE sessions SET expires_at = ?3 WHERE id = ?4)"
                  " INSERT INTO sealed_values (name, value) VALUES (?1, ?2)"
                  " ON CONFLICT (name) DO UPDATE SET value = ?2",
                  sql_text(name), sql_blob(buffer_bytes(&sealed)), sql_int(checkpoint->expires_at),
                  sql_text(checkpoint->session_id));
}

static int insert_row(struct db *db, const struct session_record *record, int64_t lease,
                      struct error *err)
{
    if (!store_is_shared())
        return db_run(db, err,
                      "INSERT INTO sessions (id, owner, settings, node) VALUES (?, ?, ?, ?)",
                      sql_text(record->id), sql_text(record->owner), sql_json(record->settings),
                      sql_text(config.node));
    int r = db_run(db, err,
                   "INSERT INTO sessions (id, owner, settings, lease, node) VALUES (?, ?, ?, ?, ?)",
                   sql_text(record->id), sql_text(record->owner), sql_json(record->settings),
                   sql_int(lease), sql_text(config.node));
    return r < 0 ? r : session_fence(db, record->id, lease, err);
}

static int insert(struct db *db, void *argument, struct error *err)
{
    const struct addition *addition = argument;
    int r = sessions_take_places(db, addition->records->owner, addition->count,
                                 addition->checkpoints->max_running, err);
    for (size_t i = 0; r >= 0 && i < addition->count; i++) {
        const struct session_record *record = &addition->records[i];
        const struct checkpoint *checkpoint = &addition->checkpoints[i];
        r = insert_row(db, record, checkpoint->lease, err);
        if (r >= 0)
            r = checkpoint->image ? checkpoint_write(db, checkpoint, err)
                                  : share_definition(db, checkpoint, err);
        if (r >= 0)
            r = keyed_result_write(db, record->made_by, i, NULL, record->id, err);
    }
    return r;
}

int store_sessions_add(const struct session_record *records, const struct checkpoint *checkpoints,
                       size_t count, struct error *err)
{
    bool needs_lock = checkpoints->max_running || checkpoints->image;
    int r = write_for_owner(needs_lock ? records->owner : NULL, insert,
                            &(struct addition){records, checkpoints, count}, err);
    for (size_t i = 0; r >= 0 && i < count; i++)
        store_add_size(ROW_OVERHEAD_BYTES +
                       (int64_t)json_dumpb(records[i].settings, NULL, 0, JSON_COMPACT));
    if (r >= 0 && checkpoints->image)
        images_sync();
    return r < 0 ? r : 0;
}

struct change {
    json_t *settings;
    const struct checkpoint *checkpoint;
};

static int set_settings(struct db *db, void *argument, struct error *err)
{
    const struct change *change = argument;
    const struct checkpoint *checkpoint = change->checkpoint;
    struct sql_value id = sql_text(checkpoint->session_id);
    int64_t number = 0;
    int r = session_fence(db, checkpoint->session_id, checkpoint->lease, err);
    if (r >= 0)
        r = db_run(db, err, "UPDATE sessions SET settings = ? WHERE id = ?",
                   sql_json(change->settings), id);
    if (r >= 0)
        r = db_integer(db, &number, err, "SELECT image FROM checkpoints WHERE session = ?", id);
    if (r >= 0 && !number)
        return share_definition(db, checkpoint, err);
    auto_image struct image image = {0};
    if (r < 0 || (r = image_find(db, number, &image, err)) < 0)
        return r;
    auto_buffer struct buffer definition = {0};
    image_encrypt_json(&image, checkpoint->session_id, checkpoint->definition, &definition);
    return db_run(db, err,
                  "UPDATE checkpoints SET definition = ?, expires_at = nullif(?, 0)"
                  " WHERE session = ?",
                  sql_blob(buffer_bytes(&definition)), sql_int(checkpoint->expires_at), id);
}

int store_sessions_set_settings(json_t *settings, const struct checkpoint *checkpoint,
                                struct error *err)
{
    int r = db_write(set_settings, &(struct change){settings, checkpoint}, err);
    return r < 0 ? r : 0;
}

#define SET_END "UPDATE sessions SET last_used_at = nullif(?, 0), ended_at = ?, end_reason = ?"

static int mark_ended(struct db *db, void *argument, struct error *err)
{
    const struct session_record *record = argument;
    int r = session_fence(db, record->id, record->lease, err);
    if (r < 0)
        return r;
    return db_run(db, err, SQL_FOR(SET_END " WHERE id = ?", SET_END ", lease = NULL WHERE id = ?"),
                  sql_int(record->last_used_at), sql_int(record->ended_at),
                  sql_text(record->end_reason), sql_text(record->id));
}

/* The size stays the same, but the record may now be removed. */
static void announce_end(__attribute__((unused)) void *argument)
{
    store_add_size(0);
}

static void free_copy(void *argument)
{
    struct session_record *record = argument;
    free((char *)record->id);
    free((char *)record->end_reason);
    free(record);
    announce_end(NULL);
}

int store_sessions_end(const struct session_record *record, struct error *err)
{
    if (record->has_checkpoint || store_is_shared()) {
        int r = write_for_owner(record->has_checkpoint ? record->owner : NULL, mark_ended,
                                (void *)record, err);
        if (r >= 0) {
            announce_end(NULL);
            images_collect();
        }
        if (r >= 0 || store_is_shared())
            return r;
    }
    struct session_record *copy = NEW(struct session_record);
    *copy = *record;
    copy->id = xstrdup(record->id);
    copy->end_reason = xstrdup(record->end_reason);
    db_write_later(mark_ended, copy, free_copy);
    return 0;
}

/* In a shared database, these two find only what was imported, or has lost its seal key. */
#define PAUSE_RUNNING "UPDATE checkpoints SET paused_at = ? WHERE paused_at IS NULL"
#define END_UNSAVED                                                           \
    "UPDATE sessions SET ended_at = ?, end_reason = ? WHERE ended_at IS NULL" \
    " AND NOT EXISTS (SELECT 1 FROM checkpoints WHERE session = id)"

static int recover(struct db *db, void *reason, struct error *err)
{
    int r =
        db_run(db, err,
               SQL_FOR(PAUSE_RUNNING, PAUSE_RUNNING " AND EXISTS (SELECT FROM sessions WHERE id = "
                                                    "session AND lease IS NULL FOR NO KEY UPDATE)"),
               sql_int(wall_us()));
    return r < 0 ? r
                 : db_run(db, err, SQL_FOR(END_UNSAVED, END_UNSAVED " AND lease IS NULL"),
                          sql_int(wall_us()), sql_text(reason));
}

void store_sessions_recover(const char *reason)
{
    db_write_later(recover, (void *)reason, announce_end);
}

#define EXPIRED                                                      \
    "SELECT session FROM checkpoints WHERE paused_at < ?1 UNION ALL" \
    " SELECT session FROM checkpoints WHERE expires_at < ?2 AND paused_at IS NOT NULL"
#define ALL_EXPIRED " FROM sessions WHERE id IN (" EXPIRED ")"
#define END_EXPIRED                                                      \
    "UPDATE sessions SET ended_at = ?2, end_reason = CASE"               \
    " WHEN (SELECT expires_at FROM checkpoints WHERE session = id) < ?2" \
    " THEN 'its lifetime ran out' ELSE 'it was paused for longer than --retain-days' END"

struct expiry_round {
    int64_t cutoff;
    char *owner;
};

/* Each is a change of its own, since deleting its image can take a while. Replicas that do this at
 * once pass over each other's rows, and over those that are being resumed. */
static int expire_one(struct db *db, void *argument, struct error *err)
{
    const struct expiry_round *round = argument;
    return db_run(db, err,
                  SQL_FOR(END_EXPIRED " WHERE id = (SELECT id" ALL_EXPIRED
                                      " AND owner = ?3 LIMIT 1)",
                          END_EXPIRED " WHERE id = (SELECT id" ALL_EXPIRED
                                      " AND lease IS NULL AND ended_at IS NULL"
                                      " AND owner = ?3 LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED)"),
                  sql_int(round->cutoff), sql_int(wall_us()), sql_text(round->owner));
}

static int find_owners_of_expired(int64_t cutoff, struct strings *owners, struct error *err)
{
    db_flush();
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT DISTINCT owner" ALL_EXPIRED, sql_int(cutoff), sql_int(wall_us()));
    while (rows_next(&rows))
        strings_add(owners, row_text(&rows, 0));
    return rows_check(&rows, err);
}

int store_sessions_expire(int64_t cutoff, struct error *err)
{
    /* This looks first, so that an idle service writes nothing. */
    auto_strings struct strings owners = {0};
    int r = find_owners_of_expired(cutoff, &owners, err);
    if (r < 0 || !owners.count)
        return r;
    for (size_t i = 0; r >= 0 && i < owners.count; i++) {
        struct expiry_round round = {cutoff, owners.items[i]};
        do
            r = write_for_owner(round.owner, expire_one, &round, err);
        while (r > 0);
    }
    announce_end(NULL);
    images_collect();
    return r;
}
