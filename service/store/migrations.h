/* The schema, as numbered files. A database's user_version is the last number applied to it. */
#pragma once

#include "base/assets.h"
#include "store/connection.h"

extern const struct asset migration_assets[];

/* The number that starts a migration's name. */
int64_t migration_number(const struct asset *migration);
/* Returns how many of `migrations` the database lacks, changing nothing. One that is newer than
 * all of them is refused. */
int migrations_pending(struct db *db, const struct asset *migrations, struct error *err);
/* Applies those, each in a transaction. */
int migrations_apply(struct db *db, const struct asset *migrations, struct error *err);
