/* What an import does about the things that a directory and the database may both have. Whatever
 * cannot be merged rightly is ERROR_CONFLICT, with a remedy. Each merge adds a sentence to `notes`.
 */
#pragma once

#include "base/strings.h"
#include "store/database.h"

struct merge {
    struct db *sqlite, *postgresql;
    struct strings *notes;
};

/* Removes from the SQLite copy the secrets and environments that the database has just the same. */
int merge_named_things(const struct merge *merge, struct error *err);
/* Adds the keys that the database lacks, and has the copy's ports refer to the keys' new places. It
 * holds up every other change of keys until the transaction ends. */
int merge_keys(const struct merge *merge, struct error *err);
