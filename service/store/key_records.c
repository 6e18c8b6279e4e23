#include "store/key_records.h"

#include "base/clock.h"
#include "store/database.h"

static int insert_key(struct db *db, void *argument, struct error *err)
{
    const struct key_record *key = argument;
    int64_t is_taken = 0;
    int r =
        db_integer(db, &is_taken, err, "SELECT 1 FROM keys WHERE name = ? AND revoked_at IS NULL",
                   sql_text(key->name));
    if (r < 0)
        return r;
    if (is_taken)
        return refuse(err, ERROR_CONFLICT,
                      "a key named \"%s\" already exists; to replace it, first run: cordon keys"
                      " revoke %s",
                      key->name, key->name);
    r = db_run(db, err,
               "INSERT INTO keys (name, digest, role, analysis, max_running, max_rate, created_at)"
               " VALUES (?, ?, ?, ?, ?, ?, ?)",
               sql_text(key->name), sql_text(key->digest), sql_text(key->role),
               sql_text(key->analysis), sql_int(key->max_running), sql_int(key->max_rate),
               sql_int(key->created_at));
    if (r < 0 && err->kind == ERROR_CONFLICT)
        return refuse(err, ERROR_CONFLICT, "that key is in use or was revoked; make a new one");
    return r;
}

int key_records_add(const struct key_record *record, struct error *err)
{
    return db_write(insert_key, (void *)record, err);
}

static int revoke_key(struct db *db, void *name, struct error *err)
{
    int r = db_run(db, err, "UPDATE keys SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL",
                   sql_int(wall_us()), sql_text(name));
    if (r == 0)
        return refuse(err, ERROR_NOT_FOUND,
                      "no key named \"%s\" is in force; see: cordon keys list", (const char *)name);
    return r;
}

int key_records_revoke(const char *name, struct error *err)
{
    return db_write(revoke_key, (void *)name, err);
}

int key_records_version(int64_t *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_integer(db, ret, err, "SELECT count(*) + count(revoked_at) FROM keys");
}

int key_records_each(void (*visit)(const struct key_record *record, void *context), void *context,
                     struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT name, digest, role, analysis, max_running, max_rate, created_at,"
                     " revoked_at FROM keys ORDER BY id");
    while (rows_next(&rows)) {
        struct key_record record = {
            .name = row_text(&rows, 0),
            .digest = row_text(&rows, 1),
            .role = row_text(&rows, 2),
            .analysis = row_text(&rows, 3),
            .max_running = row_int(&rows, 4),
            .max_rate = row_int(&rows, 5),
            .created_at = row_int(&rows, 6),
            .revoked_at = row_int(&rows, 7),
        };
        visit(&record, context);
    }
    return rows_check(&rows, err);
}
