/* Reads the records of sessions. sessions.h declares these functions. */
#include "base/cleanup.h"
#include "base/clock.h"
#include "store/images_shared.h"
#include "store/seal.h"
#include "store/store.h"

int64_t store_sessions_count_paused(void)
{
    struct error ignored;
    int64_t count = 0;
    db_flush();
    auto_reader struct db *db = db_reader();
    (void)db_integer(db, &count, &ignored, "SELECT count(*) FROM checkpoints WHERE paused_at > 0");
    return count;
}

/* Both lists have the same columns. One statement reads all that is known of a session, so that the
 * parts agree even while another replica changes it. */
#define COMMON_COLUMNS                                                                        \
    "SELECT number, id, sessions.owner, settings, last_used_at, ended_at, end_reason, image," \
    " paused_at, reason"
#define SQLITE_COLUMNS COMMON_COLUMNS ", expires_at, 0, node, 0, 0"
#define POSTGRESQL_COLUMNS                                                                    \
    COMMON_COLUMNS ", coalesce(checkpoints.expires_at, sessions.expires_at), lease, node,"    \
                   " lease_has_ended(lease), lease IS NOT NULL AND (SELECT 1 FROM jobs WHERE" \
                   " session_id = sessions.id AND status IN ('queued', 'running') LIMIT 1) = 1"
#define TABLES " FROM sessions LEFT JOIN checkpoints ON session = id "
#define SELECT(rest) SQL_FOR(SQLITE_COLUMNS TABLES rest, POSTGRESQL_COLUMNS TABLES rest)

/* These add what opens a definition: the owner's key for a checkpoint's, or else the sealed one. */
#define DEFINITION                                                                        \
    ", definition, name, value" TABLES                                                    \
    "LEFT JOIN image_owners ON image_owners.owner = sessions.owner AND image IS NOT NULL" \
    " LEFT JOIN sealed_values ON name = coalesce(sealed_name, 'session ' || id) "
enum { COLUMN_DEFINITION = 15, COLUMN_SEALED_NAME, COLUMN_SEALED_VALUE };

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
        .pause_reason = row_text(rows, 9),
        .expires_at = row_int(rows, 10),
        .lease = row_int(rows, 11),
        .node = row_text(rows, 12),
        .lease_has_ended = row_int(rows, 13),
        .has_jobs = row_int(rows, 14),
    };
}

/* If this is damaged, the session can still be seen and deleted, and resuming it says why not. */
static json_t *definition_of(const struct rows *rows, const struct session_record *record)
{
    struct error ignored;
    if (row_is_null(rows, COLUMN_SEALED_NAME))
        return NULL;
    if (record->has_checkpoint) {
        auto_image struct image image = {0};
        json_t *definition = NULL;
        if (image_key_of_row(rows, COLUMN_SEALED_NAME, &image.key, &ignored) >= 0)
            (void)image_decrypt_json(&image, record->id, row_bytes(rows, COLUMN_DEFINITION),
                                     &definition, &ignored);
        return definition;
    }
    auto_buffer struct buffer text = {0};
    int r = unseal_bytes(&text, row_text(rows, COLUMN_SEALED_NAME),
                         row_bytes(rows, COLUMN_SEALED_VALUE), &ignored);
    return r < 0 ? NULL : json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
}

static int visit_rows(struct rows *rows, session_visitor *visit, void *context, struct error *err)
{
    while (rows_next(rows)) {
        struct session_record record = record_of(rows);
        record.definition = definition_of(rows, &record);
        visit(context, &record);
        json_decref(record.definition);
        json_decref(record.settings);
    }
    return rows_check(rows, err);
}

int store_sessions_find(const char *id, session_visitor *visit, void *context, struct error *err)
{
    db_flush();
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(db,
                                          SQL_FOR(SQLITE_COLUMNS DEFINITION "WHERE id = ?",
                                                  POSTGRESQL_COLUMNS DEFINITION "WHERE id = ?"),
                                          sql_text(id));
    return visit_rows(&rows, visit, context, err);
}

#define SAVED_EXPIRING "SELECT session FROM checkpoints WHERE expires_at > ?1"
#define ALL_EXPIRING \
    SAVED_EXPIRING " UNION SELECT id FROM sessions WHERE lease IS NOT NULL AND expires_at > ?1"
#define OF_OWNER " AND sessions.owner = coalesce(?2, sessions.owner)"

int store_sessions_find_expiring(const char *owner, session_visitor *visit, void *context,
                                 struct error *err)
{
    db_flush();
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db,
                 SQL_FOR(SQLITE_COLUMNS DEFINITION "WHERE id IN (" SAVED_EXPIRING ")" OF_OWNER,
                         POSTGRESQL_COLUMNS DEFINITION "WHERE id IN (" ALL_EXPIRING ")" OF_OWNER),
                 sql_int(wall_us()), sql_text(owner));
    return visit_rows(&rows, visit, context, err);
}

int store_sessions_find_expiring_ids(struct strings *ids, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, SQL_FOR(SAVED_EXPIRING, ALL_EXPIRING), sql_int(wall_us()));
    while (rows_next(&rows))
        strings_add(ids, row_text(&rows, 0));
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
    auto_rows struct rows rows =
        db_query_page(db, owner ? SELECT("WHERE owner = ?1 AND " LISTED) : SELECT("WHERE " LISTED),
                      sql_text(owner), sql_int(before), sql_int(page->limit + 1),
                      sql_text(short_id ? short_id : ""));
    return page_collect(page, &rows, list_item, &(struct listing){describe}, ret, err);
}
