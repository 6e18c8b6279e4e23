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
/* Changes the copy's jobs, so that none has a number or an Idempotency-Key of the database's. */
int merge_jobs(const struct merge *merge, struct error *err);

/* This is an expression on a row of image_owners. */
#define BYTES_WITHOUT_SNAPSHOTS                                  \
    "used_bytes - (SELECT coalesce(sum(size), 0) FROM snapshots" \
    " WHERE snapshots.owner = image_owners.owner)"

/* A list of those who have images in the copy, with the keys that those are to have. */
struct image_owner;
void image_owners_free(struct image_owner **list);
#define auto_image_owners __attribute__((cleanup(image_owners_free)))

/* Fills the list, and gives the definitions in the copy their keys. */
int merge_images_begin(const struct merge *merge, struct image_owner **list, struct error *err);
/* Appends a chunk of the owner `name` under its new key. Returns false if it stays as it is. */
bool merge_rekey_chunk(const struct image_owner *list, const char *name, struct bytes digest,
                       struct bytes content, struct buffer *out);
/* Adds the owners, or adds to what they use. It holds up every other change of their images until
 * the transaction ends. */
int merge_image_owners(const struct merge *merge, const struct image_owner *list,
                       struct error *err);

/* Adds the keys that the database lacks, and has the copy's ports refer to the keys' new places. It
 * holds up every other change of keys until the transaction ends. */
int merge_keys(const struct merge *merge, struct error *err);
