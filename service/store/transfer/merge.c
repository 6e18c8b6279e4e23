#include "store/transfer/merge.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "store/key_records.h"
#include "store/notifications.h"
#include "store/seal.h"

typedef int merge_step(const struct merge *merge, const struct rows *own, struct error *err);

/* Runs the step for each row that the query finds in the SQLite copy. */
static int for_each(const struct merge *merge, const char *sql, merge_step *step, struct error *err)
{
    auto_rows struct rows rows = db_query(merge->sqlite, sql);
    int r = 0;
    while (r >= 0 && rows_next(&rows))
        r = step(merge, &rows, err);
    return r < 0 ? r : rows_check(&rows, err);
}

/* Secrets and environments */

static int merge_secret(const struct merge *merge, const struct rows *own, struct error *err)
{
    const char *name = row_text(own, 0);
    auto_rows struct rows theirs = db_query(
        merge->postgresql, "SELECT hosts = ? AND headers = ? FROM secrets WHERE sealed_name = ?",
        sql_text(row_text(own, 1)), sql_text(row_text(own, 2)), sql_text(name));
    if (!rows_next(&theirs))
        return rows_check(&theirs, err);
    auto_buffer struct buffer own_value = {0}, their_value = {0};
    int r = unseal_row(merge->sqlite, name, &own_value, err);
    if (r >= 0)
        r = unseal_row(merge->postgresql, name, &their_value, err);
    if (r < 0)
        return r;
    if (!row_int(&theirs, 0) || !bytes_equal(buffer_bytes(&own_value), buffer_bytes(&their_value)))
        return refuse(err, ERROR_CONFLICT,
                      "the database has the %s with another value, hosts or headers; delete one of"
                      " the two",
                      name);
    strings_add_owned(merge->notes, xformat("The database had the same %s.", name));
    return db_run(merge->sqlite, err, "DELETE FROM sealed_values WHERE name = ?", sql_text(name));
}

static int merge_environment(const struct merge *merge, const struct rows *own, struct error *err)
{
    const char *name = row_text(own, 0);
    auto_rows struct rows theirs =
        db_query(merge->postgresql,
                 "SELECT coalesce(installed = ?2, ?2 IS NULL AND packages = ?3)"
                 " FROM environments WHERE name = ?1",
                 sql_text(name), sql_text(row_text(own, 1)), sql_text(row_text(own, 2)));
    if (!rows_next(&theirs))
        return rows_check(&theirs, err);
    if (!row_int(&theirs, 0))
        return refuse(err, ERROR_CONFLICT,
                      "the database has the environment \"%s\" with other packages or versions;"
                      " delete one of the two",
                      name);
    strings_add_owned(merge->notes, xformat("The database had the same environment \"%s\".", name));
    return db_run(merge->sqlite, err, "DELETE FROM environments WHERE name = ?", sql_text(name));
}

int merge_named_things(const struct merge *merge, struct error *err)
{
    int r = for_each(merge, "SELECT sealed_name, hosts, headers FROM secrets ORDER BY id",
                     merge_secret, err);
    return r < 0 ? r
                 : for_each(merge, "SELECT name, installed, packages FROM environments ORDER BY id",
                            merge_environment, err);
}

/* Keys */

#define SAME_OWNER_ADVICE                                                                        \
    " If both are one owner's, give that owner the same new key on each side, with: cordon keys" \
    " rotate %s --from-stdin"

/* A name owns jobs and secrets, so two of one name are joined only if a key shows that they are the
 * same owner's. */
static int check_owner(const struct merge *merge, const struct rows *own, struct error *err)
{
    const char *name = row_text(own, 0);
    auto_rows struct rows theirs =
        db_query(merge->postgresql,
                 "SELECT min(name), bool_or(name = ?1 AND digest = ANY (string_to_array(?2, ',')))"
                 " FROM keys WHERE lower(name) = lower(?1 COLLATE \"C\") HAVING count(*) > 0",
                 sql_text(name), sql_text(row_text(own, 1)));
    if (!rows_next(&theirs) || row_int(&theirs, 1))
        return rows_check(&theirs, err);
    if (strcmp(row_text(&theirs, 0), name) != 0)
        return refuse(err, ERROR_CONFLICT,
                      "its key \"%s\" and the database's \"%s\" differ only in letter case", name,
                      row_text(&theirs, 0));
    return refuse(err, ERROR_CONFLICT,
                  "the database has another key named \"%s\"." SAME_OWNER_ADVICE, name, name);
}

enum { KEY_NAME, KEY_DIGEST, KEY_ROLE, KEY_ANALYSIS, KEY_HOSTS, KEY_MAX_RUNNING, KEY_MAX_RATE };
enum { KEY_CREATED_AT = KEY_MAX_RATE + 1, KEY_REVOKED_AT };

#define KEY_VALUES(own)                                                             \
    sql_text(row_text(own, KEY_NAME)), sql_text(row_text(own, KEY_DIGEST)),         \
        sql_text(row_text(own, KEY_ROLE)), sql_text(row_text(own, KEY_ANALYSIS)),   \
        sql_text(row_text(own, KEY_HOSTS)), sql_int(row_int(own, KEY_MAX_RUNNING)), \
        sql_int(row_int(own, KEY_MAX_RATE))

static int add_key(const struct merge *merge, const struct rows *own, struct error *err)
{
    int r =
        db_run(merge->postgresql, err,
               "INSERT INTO keys (name, digest, role, analysis, allow_hosts, max_running,"
               " max_rate, created_at, revoked_at) VALUES (?, ?, ?, ?, ?, ?, ?, ?, nullif(?, 0))"
               " ON CONFLICT DO NOTHING",
               KEY_VALUES(own), sql_int(row_int(own, KEY_CREATED_AT)),
               sql_int(row_int(own, KEY_REVOKED_AT)));
    if (r == 0)
        return refuse(err, ERROR_CONFLICT,
                      "the database has another key in force for \"%s\"." SAME_OWNER_ADVICE,
                      row_text(own, KEY_NAME), row_text(own, KEY_NAME));
    return r;
}

/* A key that is revoked on either side stays revoked. */
static int merge_key(const struct merge *merge, const struct rows *own, struct error *err)
{
    const char *name = row_text(own, KEY_NAME);
    auto_rows struct rows theirs =
        db_query(merge->postgresql,
                 "SELECT name, revoked_at IS NOT NULL, (name, role, analysis, allow_hosts,"
                 " max_running, max_rate) IS DISTINCT FROM (?1, ?3, ?4, ?5, ?6, ?7)"
                 " FROM keys WHERE digest = ?2",
                 KEY_VALUES(own));
    if (!rows_next(&theirs)) {
        int r = rows_check(&theirs, err);
        return r < 0 ? r : add_key(merge, own, err);
    }
    if (strcmp(row_text(&theirs, 0), name) != 0)
        return refuse(err, ERROR_CONFLICT, "its key \"%s\" is named \"%s\" in the database", name,
                      row_text(&theirs, 0));
    bool is_revoked_here = !row_is_null(own, KEY_REVOKED_AT), is_revoked = row_int(&theirs, 1);
    if (is_revoked && is_revoked_here)
        return 0;
    const char *outcome = is_revoked            ? ", and it stays revoked"
                          : is_revoked_here     ? ", and it is now revoked there too"
                          : row_int(&theirs, 2) ? " with other settings, which it keeps"
                                                : "";
    strings_add_owned(merge->notes,
                      xformat("The database had the same key \"%s\"%s.", name, outcome));
    if (!is_revoked_here)
        return 0;
    return db_run(merge->postgresql, err, "UPDATE keys SET revoked_at = ? WHERE digest = ?",
                  sql_int(row_int(own, KEY_REVOKED_AT)), sql_text(row_text(own, KEY_DIGEST)));
}

/* A port names the key that opened it by its serial, which is its place among the keys. */
static int move_port(const struct merge *merge, const struct rows *own, struct error *err)
{
    int64_t place = 0;
    int r =
        db_integer(merge->postgresql, &place, err,
                   "SELECT count(*) FROM keys WHERE id < (SELECT id FROM keys WHERE digest = ?)",
                   sql_text(row_text(own, 1)));
    return r < 0 ? r
                 : db_run(merge->sqlite, err, "UPDATE ports SET key_serial = ? WHERE rowid = ?",
                          sql_int(FIRST_STORED_SERIAL + place), sql_int(row_int(own, 0)));
}

int merge_keys(const struct merge *merge, struct error *err)
{
    auto_free char *ports =
        xformat("SELECT ports.rowid, placed.digest FROM ports JOIN (SELECT digest, row_number()"
                " OVER (ORDER BY id) - 1 + %d AS serial FROM keys) placed ON serial = key_serial"
                " ORDER BY ports.rowid + 0",
                FIRST_STORED_SERIAL);
    int r = db_run(merge->postgresql, err, "LOCK TABLE keys IN EXCLUSIVE MODE");
    if (r >= 0)
        r = for_each(merge, "SELECT name, group_concat(digest) FROM keys GROUP BY name",
                     check_owner, err);
    if (r >= 0)
        r = for_each(merge,
                     "SELECT name, digest, role, analysis, allow_hosts, max_running, max_rate,"
                     " created_at, revoked_at FROM keys ORDER BY id",
                     merge_key, err);
    /* That query sorts its rows, so it has read them all before the first is changed. */
    if (r >= 0)
        r = for_each(merge, ports, move_port, err);
    return r < 0 ? r : db_notify(merge->postgresql, KEYS_TOPIC, "", err);
}
