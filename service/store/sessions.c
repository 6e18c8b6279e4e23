#include "store/sessions.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "store/database.h"
#include "store/retention.h"

#define SELECT \
    "SELECT number, id, owner, settings, last_used_at, ended_at, end_reason FROM sessions "

static int insert(struct db *db, void *argument, struct error *err)
{
    const struct session_record *record = argument;
    return db_run(db, err, "INSERT INTO sessions (id, owner, settings) VALUES (?, ?, ?)",
                  sql_text(record->id), sql_text(record->owner), sql_json(record->settings));
}

int store_sessions_add(const char *id, const char *owner, const json_t *settings, struct error *err)
{
    int r = db_write(insert, &(struct session_record){id, owner, (json_t *)settings}, err);
    if (r < 0)
        return r;
    store_add_size(ROW_OVERHEAD_BYTES + (int64_t)json_dumpb(settings, NULL, 0, JSON_COMPACT));
    return 0;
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
    struct session_record *copy = NEW(struct session_record);
    *copy = *record;
    copy->id = xstrdup(record->id);
    copy->end_reason = xstrdup(record->end_reason);
    db_write_later(mark_ended, copy, free_copy);
}

static int mark_all_ended(struct db *db, void *reason, struct error *err)
{
    return db_run(db, err,
                  "UPDATE sessions SET ended_at = ?, end_reason = ? WHERE ended_at IS NULL",
                  sql_int(wall_us()), sql_text(reason));
}

void store_sessions_end_all(const char *reason)
{
    db_write_later(mark_all_ended, (void *)reason, announce_end);
}

/* The caller releases the record's settings. */
static struct session_record record_of(const struct rows *rows)
{
    return (struct session_record){row_text(rows, 1), row_text(rows, 2), row_json(rows, 3),
                                   row_int(rows, 4),  row_int(rows, 5),  row_text(rows, 6)};
}

int store_sessions_find(const char *id, void (*found)(void *context, const struct session_record *),
                        void *context, struct error *err)
{
    db_flush();
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(db, SELECT "WHERE id = ?", sql_text(id));
    if (rows_next(&rows)) {
        struct session_record record = record_of(&rows);
        found(context, &record);
        json_decref(record.settings);
    }
    return rows_check(&rows, err);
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

int store_sessions_list(const char *owner, const struct page *page,
                        json_t *(*describe)(const struct session_record *), json_t **ret,
                        struct error *err)
{
    int64_t before = 0;
    int r = page_before(page, &before, err);
    if (r < 0)
        return r;
    db_flush();
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db,
                 owner ? SELECT "WHERE owner = ?1 AND number < ?2 ORDER BY number DESC LIMIT ?3"
                       : SELECT "WHERE number < ?2 ORDER BY number DESC LIMIT ?3",
                 sql_text(owner), sql_int(before), sql_int(page->limit + 1));
    return page_collect(page, &rows, list_item, &(struct listing){describe}, ret, err);
}
