#include "store/sessions.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "store/images_shared.h"
#include "store/retention.h"

#define SELECT                                                                                  \
    "SELECT number, id, owner, settings, last_used_at, ended_at, end_reason, image, paused_at," \
    " expires_at, reason FROM sessions LEFT JOIN checkpoints ON session = id "

/* Checkpoints */

int checkpoint_write(struct db *db, const struct checkpoint *checkpoint, struct error *err)
{
    auto_buffer struct buffer definition = {0};
    image_encrypt_json(checkpoint->image, checkpoint->session_id, checkpoint->definition,
                       &definition);
    /* The session may have ended meanwhile, and the image may be that of a deleted snapshot. */
    int r =
        db_run(db, err,
               "INSERT INTO checkpoints SELECT id, images.number, ?3, iif(?5 IS NULL, NULL, ?3),"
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

static int replace_checkpoint(struct db *db, void *checkpoint, struct error *err)
{
    return checkpoint_write(db, checkpoint, err);
}

int store_checkpoint_save(const struct checkpoint *checkpoint, struct error *err)
{
    int r = db_write(replace_checkpoint, (void *)checkpoint, err);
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

static int mark_running(struct db *db, void *session_id, struct error *err)
{
    return db_run(db, err,
                  "UPDATE checkpoints SET paused_at = NULL, reason = NULL WHERE session = ?",
                  sql_text(session_id));
}

int store_checkpoint_resume(const char *session_id, struct error *err)
{
    int r = db_write(mark_running, (void *)session_id, err);
    return r == 0 ? refuse_expired(err) : r;
}

static int mark_paused(struct db *db, void *argument, struct error *err)
{
    const struct checkpoint *checkpoint = argument;
    return db_run(db, err, "UPDATE checkpoints SET paused_at = ?, reason = ? WHERE session = ?",
                  sql_int(wall_us()), sql_text(checkpoint->pause_reason),
                  sql_text(checkpoint->session_id));
}

bool store_checkpoint_fall_back(const char *session_id, const char *reason)
{
    struct error ignored;
    return db_write(mark_paused, &(struct checkpoint){session_id, .pause_reason = reason},
                    &ignored) > 0;
}

/* Starting and ending */

struct addition {
    const struct session_record *records;
    const struct checkpoint *checkpoints;
    size_t count;
};

static int insert(struct db *db, void *argument, struct error *err)
{
    const struct addition *addition = argument;
    int r = 0;
    for (size_t i = 0; r >= 0 && i < addition->count; i++) {
        const struct session_record *record = &addition->records[i];
        r = db_run(db, err, "INSERT INTO sessions (id, owner, settings) VALUES (?, ?, ?)",
                   sql_text(record->id), sql_text(record->owner), sql_json(record->settings));
        if (r >= 0 && addition->checkpoints)
            r = checkpoint_write(db, &addition->checkpoints[i], err);
        if (r >= 0)
            r = keyed_result_write(db, record->made_by, i, NULL, record->id, err);
    }
    return r;
}

int store_sessions_add(const struct session_record *records, const struct checkpoint *checkpoints,
                       size_t count, struct error *err)
{
    int r = db_write(insert, &(struct addition){records, checkpoints, count}, err);
    for (size_t i = 0; r >= 0 && i < count; i++)
        store_add_size(ROW_OVERHEAD_BYTES +
                       (int64_t)json_dumpb(records[i].settings, NULL, 0, JSON_COMPACT));
    if (r >= 0 && checkpoints)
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
    int r = db_run(db, err, "UPDATE sessions SET settings = ? WHERE id = ?",
                   sql_json(change->settings), id);
    if (r >= 0)
        r = db_integer(db, &number, err, "SELECT image FROM checkpoints WHERE session = ?", id);
    auto_image struct image image = {0};
    if (r < 0 || !number || (r = image_find(db, number, &image, err)) < 0)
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

static int mark_ended(struct db *db, void *argument, struct error *err)
{
    const struct session_record *record = argument;
    return db_run(db, err,
                  "UPDATE sessions SET last_used_at = nullif(?, 0), ended_at = ?, end_reason = ?"
                  " WHERE id = ?",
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

void store_sessions_end(const struct session_record *record)
{
    struct error err;
    if (record->has_checkpoint && db_write(mark_ended, (void *)record, &err) >= 0) {
        announce_end(NULL);
        images_collect();
        return;
    }
    struct session_record *copy = NEW(struct session_record);
    *copy = *record;
    copy->id = xstrdup(record->id);
    copy->end_reason = xstrdup(record->end_reason);
    db_write_later(mark_ended, copy, free_copy);
}

static int recover(struct db *db, void *reason, struct error *err)
{
    int r = db_run(db, err, "UPDATE checkpoints SET paused_at = ? WHERE paused_at IS NULL",
                   sql_int(wall_us()));
    return r < 0 ? r
                 : db_run(db, err,
                          "UPDATE sessions SET ended_at = ?, end_reason = ? WHERE ended_at IS NULL"
                          " AND id NOT IN (SELECT session FROM checkpoints)",
                          sql_int(wall_us()), sql_text(reason));
}

void store_sessions_recover(const char *reason)
{
    db_write_later(recover, (void *)reason, announce_end);
}

#define EXPIRED                                                      \
    "SELECT session FROM checkpoints WHERE paused_at < ?1 UNION ALL" \
    " SELECT session FROM checkpoints WHERE expires_at < ?2 AND paused_at IS NOT NULL LIMIT 1"

/* Each is a change of its own, since deleting its image can take a while. */
static int expire_one(struct db *db, void *cutoff, struct error *err)
{
    return db_run(db, err,
                  "UPDATE sessions SET ended_at = ?2, end_reason = iif("
                  " (SELECT expires_at FROM checkpoints WHERE session = id) < ?2,"
                  " 'its lifetime ran out', 'it was paused for longer than --retain-days')"
                  " WHERE id = (" EXPIRED ")",
                  sql_int(*(int64_t *)cutoff), sql_int(wall_us()));
}

int store_sessions_expire(int64_t cutoff, struct error *err)
{
    /* This looks first, so that an idle service writes nothing. */
    int64_t count = 0;
    db_flush();
    auto_reader struct db *db = db_reader();
    int r = db_integer(db, &count, err, "SELECT count(*) FROM (" EXPIRED ")", sql_int(cutoff),
                       sql_int(wall_us()));
    db_release(&db);
    if (r < 0 || !count)
        return r;
    do
        r = db_write(expire_one, &cutoff, err);
    while (r > 0);
    announce_end(NULL);
    images_collect();
    return r;
}

/* Reading */

int64_t store_sessions_count_paused(void)
{
    struct error ignored;
    int64_t count = 0;
    db_flush();
    auto_reader struct db *db = db_reader();
    (void)db_integer(db, &count, &ignored, "SELECT count(*) FROM checkpoints WHERE paused_at > 0");
    return count;
}

/* The caller releases the record's settings. */
static struct session_record record_of(const struct rows *rows)
{
    return (struct session_record){
        .id = row_text(rows, 1),
        .owner = row_text(rows, 2),
        .settings = row_json(rows, 3),
        .last_used_at = row_int(rows, 4),
        .ended_at = row_int(rows, 5),
        .end_reason = row_text(rows, 6),
        .has_checkpoint = !row_is_null(rows, 7),
        .paused_at = row_int(rows, 8),
        .expires_at = row_int(rows, 9),
        .pause_reason = row_text(rows, 10),
    };
}

static int visit_rows(struct rows *rows, session_visitor *visit, void *context, struct error *err)
{
    while (rows_next(rows)) {
        struct session_record record = record_of(rows);
        visit(context, &record);
        json_decref(record.settings);
    }
    return rows_check(rows, err);
}

int store_sessions_find(const char *id, session_visitor *visit, void *context, struct error *err)
{
    db_flush();
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(db, SELECT "WHERE id = ?", sql_text(id));
    return visit_rows(&rows, visit, context, err);
}

int store_sessions_find_expiring(const char *owner, session_visitor *visit, void *context,
                                 struct error *err)
{
    db_flush();
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db,
                 SELECT "WHERE id IN (SELECT session FROM checkpoints WHERE expires_at > ?1)"
                        " AND owner = ifnull(?2, owner)",
                 sql_int(wall_us()), sql_text(owner));
    return visit_rows(&rows, visit, context, err);
}

struct listing {
    json_t *(*describe)(const struct session_record *);
};

static json_t *list_item(const struct rows *rows, void *context)
{
    const struct listing *listing = context;
    struct session_record record = record_of(rows);
    json_t *item = listing->describe(&record);
    json_decref(record.settings);
    return item;
}

#define LISTED "number < ?2 AND id LIKE '%' || ?4 ORDER BY number DESC LIMIT ?3"

int store_sessions_list(const char *owner, const char *short_id, const struct page *page,
                        json_t *(*describe)(const struct session_record *), json_t **ret,
                        struct error *err)
{
    int64_t before = 0;
    int r = page_before(page, &before, err);
    if (r < 0)
        return r;
    db_flush();
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(
        db, owner ? SELECT "WHERE owner = ?1 AND " LISTED : SELECT "WHERE " LISTED, sql_text(owner),
        sql_int(before), sql_int(page->limit + 1), sql_text(short_id ? short_id : ""));
    return page_collect(page, &rows, list_item, &(struct listing){describe}, ret, err);
}
