#include "store/transfer/export.h"

#include "base/cleanup.h"
#include "store/postgresql/migrations.h"
#include "store/postgresql/pooler.h"
#include "store/postgresql/server.h"
#include "store/sqlite/migrations.h"
#include "store/transfer/copier.h"

int export_connect(struct db **ret, struct error *err)
{
    auto_disconnect struct db *db = pg_new_connection(PG_WORKER);
    int r = pg_check_url(err);
    if (r >= 0)
        r = pg_check_pooler(db, err);
    if (r >= 0)
        r = pg_count_migrations(db, err);
    if (r == 0)
        return refuse(err, ERROR_NOT_FOUND,
                      "the database has none of Cordon's tables; give the CORDON_DATABASE_URL that"
                      " the replicas use");
    if (r > 0)
        *ret = TAKE(db);
    return r;
}

static int copy_tables(__attribute__((unused)) struct db *db, void *copier, struct error *err)
{
    return copier_copy(copier, 0, TABLE_COUNT, err);
}

static int copy_snapshot(struct db *db, void *argument, struct error *err)
{
    /* The transaction waits while the backup's disk is written, and holds no lock on any row. */
    static const char *const settings[] = {
        "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY",
        "SET LOCAL idle_in_transaction_session_timeout = '10min'",
        "SET LOCAL enable_seqscan = on",
    };
    struct copier *copier = argument;
    int64_t has_begun = 0;
    int r = db_integer(copier->sqlite, &has_begun, err, "PRAGMA schema_version");
    if (r >= 0 && has_begun)
        return fail(err, EIO, "the connection to the database broke; try again");
    for (size_t i = 0; i < COUNT_OF(settings) && r >= 0; i++)
        r = db_run(db, err, settings[i]);
    if (r >= 0)
        r = sqlite_script(copier->sqlite, "PRAGMA auto_vacuum = INCREMENTAL", err);
    if (r >= 0)
        r = migrations_apply(copier->sqlite, migration_assets, err);
    if (r >= 0)
        r = db_run(copier->sqlite, err, "DELETE FROM pending_upgrades");
    return r < 0 ? r : sqlite_transact(copier->sqlite, copy_tables, copier, err);
}

int export_store(struct db *source, struct db *copy, int files_fd, struct error *err)
{
    struct copier copier = {copy, source, .files_fd = files_fd};
    return pg_transact(source, copy_snapshot, &copier, err);
}
