#include "store/key_records.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "store/database.h"
#include "store/notifications.h"

/* Changes to keys take turns. That makes a name safe to check, and commits rows in the order of
 * their ids, from which the keys' serials follow. `ret_now` is by the database's clock, if it has
 * one, since the command may run on any machine. */
static int begin_change(struct db *db, int64_t *ret_now, struct error *err)
{
    *ret_now = wall_us();
    if (!store_is_shared())
        return 0;
    int r = db_run(db, err, "LOCK TABLE keys IN EXCLUSIVE MODE");
    if (r >= 0)
        r = db_notify(db, KEYS_TOPIC, "", err);
    return r < 0 ? r : db_integer(db, ret_now, err, "SELECT clock_us()");
}

/* In a database with a Turkish collation, the lower case of "I" would otherwise not be "i". */
#define FIND_OWNER(wanted) \
    "SELECT name FROM keys WHERE lower(name) = lower(" wanted ") ORDER BY name <> ? LIMIT 1"

/* Finds the owner whose name is `name` in any letter case, preferring the exact spelling: older
 * data directories can hold both "ci" and "CI". It leaves `*ret` NULL if there is none. */
static int find_owner(struct db *db, const char *name, char **ret, struct error *err)
{
    auto_rows struct rows rows =
        db_query(db, SQL_FOR(FIND_OWNER("?"), FIND_OWNER("? COLLATE \"C\"")), sql_text(name),
                 sql_text(name));
    if (rows_next(&rows))
        *ret = xstrdup(row_text(&rows, 0));
    return rows_check(&rows, err);
}

/* A guess at the spelling could end the wrong owner's key, so only the exact name will do. */
static int require_owner(struct db *db, const char *name, struct error *err)
{
    auto_free char *owner = NULL;
    int r = find_owner(db, name, &owner, err);
    if (r < 0)
        return r;
    if (!owner)
        return refuse(err, ERROR_NOT_FOUND, "no key was ever named \"%s\"; see: cordon keys list",
                      name);
    if (strcmp(owner, name) != 0)
        return refuse(err, ERROR_NOT_FOUND, "no key was ever named \"%s\"; did you mean \"%s\"?",
                      name, owner);
    return 0;
}

static int explain_reused_secret(int result, struct error *err)
{
    if (result < 0 && err->kind == ERROR_CONFLICT)
        return refuse(err, ERROR_CONFLICT, "that key is in use or was revoked; make a new one");
    return result;
}

static int insert_first_key(struct db *db, void *argument, struct error *err)
{
    const struct key_record *key = argument;
    auto_free char *owner = NULL;
    int64_t now = 0;
    int r = begin_change(db, &now, err);
    if (r >= 0)
        r = find_owner(db, key->name, &owner, err);
    if (r < 0)
        return r;
    if (owner)
        return refuse(err, ERROR_CONFLICT,
                      "the name \"%s\" belongs to an owner, even once its key is revoked. Choose"
                      " another name, or give that owner a new key with: cordon keys rotate %s",
                      owner, owner);
    r = db_run(db, err,
               "INSERT INTO keys (name, digest, role, analysis, max_running, max_rate, allow_hosts,"
               " created_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
               sql_text(key->name), sql_text(key->digest), sql_text(key->role),
               sql_text(key->analysis), sql_int(key->max_running), sql_int(key->max_rate),
               sql_text(key->allow_hosts), sql_int(now));
    return explain_reused_secret(r, err);
}

int key_records_add(const struct key_record *record, struct error *err)
{
    return db_write(insert_first_key, (void *)record, err);
}

/* Returns how many keys it revoked, which is 0 or 1. */
static int revoke_if_in_force(struct db *db, const char *name, int64_t *ret_now, struct error *err)
{
    int r = begin_change(db, ret_now, err);
    if (r >= 0)
        r = require_owner(db, name, err);
    if (r < 0)
        return r;
    return db_run(db, err, "UPDATE keys SET revoked_at = ? WHERE name = ? AND revoked_at IS NULL",
                  sql_int(*ret_now), sql_text(name));
}

struct rotation {
    const struct key_record *key;
    bool inherits;
};

static int insert_next_key(struct db *db, void *argument, struct error *err)
{
    const struct rotation *rotation = argument;
    const struct key_record *key = rotation->key;
    int64_t now = 0;
    int r = revoke_if_in_force(db, key->name, &now, err);
    if (r < 0)
        return r;
    /* After an import, the key that was in force need not be the last row. */
    bool inherits = rotation->inherits;
    r = db_run(
        db, err,
        "INSERT INTO keys (name, digest, role, analysis, max_running, max_rate, allow_hosts,"
        " created_at) SELECT name, ?, coalesce(?, role), CASE ? WHEN 1 THEN analysis ELSE ? END,"
        " CASE ? WHEN 1 THEN max_running ELSE ? END, CASE ? WHEN 1 THEN max_rate ELSE ? END,"
        " CASE ? WHEN 1 THEN allow_hosts ELSE ? END, ?"
        " FROM keys WHERE name = ? ORDER BY revoked_at = ? DESC, id DESC LIMIT 1",
        sql_text(key->digest), sql_text(key->role), sql_int(inherits && !key->analysis),
        sql_text(key->analysis), sql_int(inherits && !key->max_running), sql_int(key->max_running),
        sql_int(inherits && !key->max_rate), sql_int(key->max_rate),
        sql_int(inherits && !key->allow_hosts), sql_text(key->allow_hosts), sql_int(now),
        sql_text(key->name), sql_int(now));
    return explain_reused_secret(r, err);
}

int key_records_rotate(const struct key_record *record, bool inherits, struct error *err)
{
    return db_write(insert_next_key, &(struct rotation){record, inherits}, err);
}

static int revoke_key(struct db *db, void *name, struct error *err)
{
    int64_t now = 0;
    int r = revoke_if_in_force(db, name, &now, err);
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

/* This one statement commits by itself, on a reader's connection. So the row is never locked while
 * a replica thinks or is frozen, and no request waits for the disk. */
int key_records_take_allowance(int64_t serial, int64_t rate, int64_t wanted, int64_t *ret,
                               struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_integer(
        db, ret, err,
        "INSERT INTO key_rates AS old VALUES (?1, ?2 - ?3, clock_us(), ?3) ON CONFLICT (serial)"
        " DO UPDATE SET (allowance, counted_at, granted) = ("
        "   SELECT available - least(?3, floor(available)), now, least(?3, floor(available))"
        "   FROM clock_us() AS now,"
        "     least(?2, old.allowance + greatest(0, now - old.counted_at) / 1e6 * ?2) AS available)"
        " RETURNING granted",
        sql_int(serial), sql_int(rate), sql_int(wanted));
}

int key_records_each(void (*visit)(const struct key_record *record, void *context), void *context,
                     struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT name, digest, role, analysis, max_running, max_rate, created_at,"
                     " revoked_at, allow_hosts FROM keys ORDER BY id");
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
            .allow_hosts = row_text(&rows, 8),
        };
        visit(&record, context);
    }
    return rows_check(&rows, err);
}
