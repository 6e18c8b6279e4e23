#include "store/postgresql/migrations.h"

#include <inttypes.h>

#include "base/cleanup.h"

static int64_t count_of(const struct asset *migrations)
{
    int64_t count = 0;
    while (migrations[count].name)
        count++;
    return count;
}

int pg_has_schema(struct db *db, struct error *err)
{
    int64_t has_table = 0;
    int r = db_integer(
        db, &has_table, err,
        "SELECT 1 FROM pg_tables WHERE tablename = 'migrations' AND schemaname = current_schema()");
    return r < 0 ? r : (int)has_table;
}

/* Returns how many migrations the database has. */
static int read_version(struct db *db, int64_t latest, enum store_use use, struct error *err)
{
    int64_t version = 0;
    int r = pg_has_schema(db, err);
    if (r > 0)
        r = db_integer(db, &version, err, "SELECT max(number) FROM migrations");
    if (r < 0)
        return r;
    if (version > latest)
        return fail(err, ENOTSUP,
                    "the database is from a newer version of Cordon (schema %" PRId64
                    "; this one knows up to %" PRId64 "), and was left untouched; upgrade Cordon",
                    version, latest);
    /* After a migration, replicas of the older version could not start again. */
    if (version && version < latest && use == STORE_COMMAND)
        return fail(err, EBUSY,
                    "the database is from an older version of Cordon; start a replica of this"
                    " version first, or use the older version's command");
    return (int)version;
}

static int apply(struct db *db, const struct asset *migration, int64_t number, struct error *err)
{
    int r = pg_script(db, migration->start, err);
    if (r >= 0)
        r = db_run(db, err, "INSERT INTO migrations (number, name) VALUES (?, ?)", sql_int(number),
                   sql_text(migration->name));
    if (r < 0)
        error_add_context(err, "migration %s", migration->name);
    return r;
}

struct plan {
    const struct asset *migrations;
    enum store_use use;
};

/* The version is read again under the lock, since another process may have been migrating. */
static int apply_missing(struct db *db, void *argument, struct error *err)
{
    const struct plan *plan = argument;
    const struct asset *migrations = plan->migrations;
    static const char *const preparations[] = {
        "SET LOCAL statement_timeout = 0",
        "SET LOCAL lock_timeout = 0",
        "SELECT pg_advisory_xact_lock(hashtext('cordon migrating'), 0)",
        "SET LOCAL lock_timeout = '10s'",
        ("CREATE TABLE IF NOT EXISTS migrations (number bigint PRIMARY KEY, name text NOT NULL,"
         " applied_at timestamptz NOT NULL DEFAULT now())"),
    };
    int r = 0;
    for (size_t i = 0; i < COUNT_OF(preparations) && r >= 0; i++)
        r = db_run(db, err, preparations[i]);
    if (r >= 0)
        r = read_version(db, count_of(migrations), plan->use, err);
    for (int i = r; r >= 0 && migrations[i].name; i++)
        r = apply(db, &migrations[i], i + 1, err);
    return r;
}

int pg_migrate(struct db *db, const struct asset *migrations, enum store_use use, struct error *err)
{
    int r = read_version(db, count_of(migrations), use, err);
    if (r < 0 || r == count_of(migrations))
        return r;
    return pg_transact(db, apply_missing, &(struct plan){migrations, use}, err);
}

int pg_count_migrations(struct db *db, struct error *err)
{
    return read_version(db, count_of(postgresql_migration_assets), STORE_COMMAND, err);
}
