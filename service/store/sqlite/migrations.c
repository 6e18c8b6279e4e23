#include "store/sqlite/migrations.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/cleanup.h"

int64_t migration_number(const struct asset *migration)
{
    return strtoll(migration->name, NULL, 10);
}

int migrations_pending(struct db *db, const struct asset *migrations, struct error *err)
{
    int64_t version = 0, latest = 0;
    int r = db_integer(db, &version, err, "PRAGMA user_version");
    if (r < 0)
        return r;
    int pending = 0;
    for (const struct asset *migration = migrations; migration->name; migration++) {
        latest = migration_number(migration);
        pending += latest > version;
    }
    if (version > latest) {
        /* Even closing would otherwise write: it moves the log into the database. */
        (void)sqlite3_db_config(sqlite_handle(db), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
        return fail(err, ENOTSUP,
                    "the database is from a newer version of Cordon (schema %" PRId64
                    "; this one knows up to %" PRId64 "), and was left untouched; upgrade Cordon,"
                    " or use another --data-dir",
                    version, latest);
    }
    return pending;
}

/* The version is read inside the transaction, since another process may be migrating too. */
static int apply_if_missing(struct db *db, void *argument, struct error *err)
{
    const struct asset *migration = argument;
    int64_t version = 0;
    int r = db_integer(db, &version, err, "PRAGMA user_version");
    if (r < 0 || version >= migration_number(migration))
        return r;
    auto_free char *script =
        xformat("%s\n; PRAGMA user_version = %" PRId64 "; %s", migration->start,
                migration_number(migration), STAMP_APPLICATION_ID);
    return sqlite_script(db, script, err);
}

int migrations_apply(struct db *db, const struct asset *migrations, struct error *err)
{
    for (const struct asset *migration = migrations; migration->name; migration++) {
        int r = sqlite_transact(db, apply_if_missing, (void *)migration, err);
        if (r < 0) {
            error_add_context(err, "migration %s", migration->name);
            return r;
        }
    }
    return 0;
}
