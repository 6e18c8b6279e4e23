/* The schema, as numbered files. The table `migrations` has a row for each that was applied. */
#pragma once

#include "base/assets.h"
#include "store/postgresql/connection.h"

extern const struct asset postgresql_migration_assets[];

/* Returns 1 if the database was ever migrated, and 0 if not. */
int pg_has_schema(struct db *db, struct error *err);
/* Applies the missing ones, all in one transaction. A database that is newer than all of them is
 * refused. A command migrates only a database that has no schema yet. */
int pg_migrate(struct db *db, const struct asset *migrations, enum store_use use,
               struct error *err);
/* Returns how many the database has, and changes nothing. It refuses what a command would. */
int pg_count_migrations(struct db *db, struct error *err);
