/* The schema, as numbered files. A database's user_version is the last number applied to it. */
#pragma once

#include "base/assets.h"
#include "store/sqlite/connection.h"

extern const struct asset migration_assets[];

/* Returns the number that starts a migration's name. */
int64_t migration_number(const struct asset *migration);
/* Returns how many of `migrations` the database lacks, changing nothing. A database that is
 * newer than all of them is refused. */
int migrations_pending(struct db *db, const struct asset *migrations, struct error *err);
/* Applies the missing ones, each in a transaction. */
int migrations_apply(struct db *db, const struct asset *migrations, struct error *err);
