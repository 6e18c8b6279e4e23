/* Copies the store's tables between a SQLite file and PostgreSQL, in either direction, a few rows
 * at a time. Both ends must have this version's schema, and be inside a transaction. */
#pragma once

#include "store/database.h"
#include "store/transfer/merge.h"

enum table_id {
    TABLE_SEALED_VALUES,
    TABLE_SECRETS,
    TABLE_ENVIRONMENTS,
    TABLE_SESSIONS,
    TABLE_JOBS,
    TABLE_JOB_TAGS,
    TABLE_BATCHES,
    TABLE_CALLBACKS,
    TABLE_PAYLOADS,
    TABLE_ANALYSES,
    TABLE_RUNTIME_FINDINGS,
    TABLE_CHUNKS,
    /* An import merges these owners by itself. From here on it holds up their images. */
    TABLE_IMAGE_OWNERS,
    TABLE_IMAGES,
    TABLE_IMAGE_CHUNKS,
    TABLE_SNAPSHOTS,
    TABLE_CHECKPOINTS,
    TABLE_KEYED_RESULTS,
    /* An import merges the keys by itself, and only then knows what the ports refer to. */
    TABLE_KEYS,
    TABLE_PORTS,
    TABLE_COUNT
};

struct copier {
    struct db *sqlite, *postgresql;
    bool is_import;
    int files_fd; /* The SQLite end's directory of payloads. */
    bool salvage; /* An import passes over payload files that are missing or have the wrong size. */
    bool (*is_interrupted)(void);           /* It may be NULL. */
    const struct image_owner *image_owners; /* Only an import has these. */

    int64_t offsets[TABLE_COUNT]; /* What is added to the numbers of each table's rows. */
    int64_t damage_count;
};

/* Sets the offsets to ranges that it takes from PostgreSQL's sequences. Each is committed at once
 * on `other`, a second connection, so that replicas can go on adding rows during the import. */
int copier_reserve_numbers(struct copier *copier, struct db *other, struct error *err);
/* Copies the tables from `first` up to `end`. A row that is there already is ERROR_CONFLICT. */
int copier_copy(struct copier *copier, enum table_id first, enum table_id end, struct error *err);
