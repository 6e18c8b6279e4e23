#include "store/secrets.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "store/notifications.h"
#include "store/seal.h"

#define DESCRIPTION "id, secrets.name, hosts, headers, created_at, updated_at"

/* No secret's name has a space, so two secrets never share this. */
static char *sealed_name_of(const char *owner, const char *name)
{
    return xformat("secret %s of key '%s'", name, owner);
}

static int refuse_unknown(const char *name, struct error *err)
{
    return refuse(err, ERROR_NOT_FOUND, "This key has no secret named %.200s", name);
}

static json_t *describe_row(const struct rows *rows, __attribute__((unused)) void *unused)
{
    return json_pack("{s:s, s:o?, s:o?, s:o, s:o}", "name", row_text(rows, 1), "hosts",
                     row_json(rows, 2), "headers", row_json(rows, 3), "created_at",
                     json_of_time(row_int(rows, 4)), "updated_at", json_of_time(row_int(rows, 5)));
}

/* One owner's changes take turns, so that the count of its secrets holds. */
static int write_change(const char *owner, db_change *change, void *argument, struct error *err)
{
    auto_free char *lock = xformat("secrets of %s", owner);
    return db_write_locked(lock, change, argument, err);
}

struct saving {
    const struct secret_record *record;
    json_t *description;
};

static int save_rows(struct db *db, void *argument, struct error *err)
{
    struct saving *saving = argument;
    const struct secret_record *record = saving->record;
    auto_free char *sealed_name = sealed_name_of(record->owner, record->name);
    int64_t exists = 0, count = 0;
    int r = db_notify(db, SECRETS_TOPIC, "", err);
    if (r >= 0)
        r = db_integer(db, &exists, err, "SELECT 1 FROM secrets WHERE sealed_name = ?",
                       sql_text(sealed_name));
    if (r >= 0)
        r = db_integer(db, &count, err, "SELECT count(*) FROM secrets WHERE owner = ?",
                       sql_text(record->owner));
    if (r >= 0 && !exists && count >= MAX_SECRETS_PER_OWNER)
        return refuse(err, ERROR_CONFLICT, "A key may have %d secrets; delete one first",
                      MAX_SECRETS_PER_OWNER);

    auto_buffer struct buffer sealed = {0};
    seal_bytes(&sealed, sealed_name, record->value);
    if (r >= 0)
        r = db_run(db, err,
                   "INSERT INTO sealed_values (name, value) VALUES (?1, ?2)"
                   " ON CONFLICT (name) DO UPDATE SET value = ?2",
                   sql_text(sealed_name), sql_blob(buffer_bytes(&sealed)));
    if (r < 0)
        return r;
    auto_rows struct rows rows =
        db_query(db,
                 "INSERT INTO secrets (owner, name, sealed_name, hosts, headers, created_at,"
                 " updated_at) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?6) ON CONFLICT (sealed_name)"
                 " DO UPDATE SET hosts = ?4, headers = ?5, updated_at = ?6 RETURNING " DESCRIPTION,
                 sql_text(record->owner), sql_text(record->name), sql_text(sealed_name),
                 sql_json(record->hosts), sql_json(record->headers), sql_int(wall_us()));
    while (rows_next(&rows)) {
        json_decref(saving->description);
        saving->description = describe_row(&rows, NULL);
    }
    return rows_check(&rows, err);
}

int secret_records_save(const struct secret_record *record, json_t **ret, struct error *err)
{
    struct saving saving = {record};
    int r = write_change(record->owner, save_rows, &saving, err);
    if (r >= 0)
        *ret = TAKE(saving.description);
    json_decref(saving.description);
    return r;
}

static int remove_rows(struct db *db, void *argument, struct error *err)
{
    const struct secret_record *record = argument;
    int r = db_notify(db, SECRETS_TOPIC, "", err);
    if (r < 0)
        return r;
    return db_run(db, err,
                  "DELETE FROM sealed_values WHERE name ="
                  " (SELECT sealed_name FROM secrets WHERE owner = ? AND name = ?)",
                  sql_text(record->owner), sql_text(record->name));
}

int secret_records_remove(const char *owner, const char *name, struct error *err)
{
    int r = write_change(owner, remove_rows, &(struct secret_record){owner, name}, err);
    return r == 0 ? refuse_unknown(name, err) : r;
}

int secret_records_get(const char *owner, const char *name, json_t **ret, struct buffer *value,
                       struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT " DESCRIPTION ", sealed_name, value FROM secrets JOIN sealed_values"
                 " ON sealed_values.name = sealed_name WHERE owner = ? AND secrets.name = ?",
                 sql_text(owner), sql_text(name));
    if (!rows_next(&rows)) {
        int r = rows_check(&rows, err);
        return r < 0 ? r : refuse_unknown(name, err);
    }
    int r = value ? unseal_bytes(value, row_text(&rows, 6), row_bytes(&rows, 7), err) : 0;
    if (r >= 0)
        *ret = describe_row(&rows, NULL);
    return r;
}

int secret_records_version(const char *owner, int64_t *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_integer(db, ret, err, "SELECT sum(updated_at) FROM secrets WHERE owner = ?",
                      sql_text(owner));
}

int secret_records_list(const char *owner, const struct page *page, json_t **ret, struct error *err)
{
    int64_t before = 0;
    int r = page_before(page, &before, err);
    if (r < 0)
        return r;
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(
        db,
        "SELECT " DESCRIPTION " FROM secrets WHERE owner = ? AND id < ? ORDER BY id DESC LIMIT ?",
        sql_text(owner), sql_int(before), sql_int(page->limit + 1));
    return page_collect(page, &rows, describe_row, NULL, ret, err);
}
