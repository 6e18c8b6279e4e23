/* All of an owner's images are encrypted with one key. If the database has another for that owner,
 * the directory's are encrypted again with it. Their chunks keep their digests, which are only
 * names by now, so all that is lost is that later images cannot find them by their content. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "store/images_shared.h"
#include "store/transfer/merge.h"

struct image_owner {
    char *name;
    struct image_key own_key, key;
    int64_t bytes; /* It leaves out the rows of snapshots, which count themselves. */
    struct image_owner *next;
};

void image_owners_free(struct image_owner **list)
{
    while (*list) {
        struct image_owner *owner = *list;
        *list = owner->next;
        free(owner->name);
        explicit_bzero(owner, sizeof *owner);
        free(owner);
    }
}

static bool is_same_key(const struct image_key *a, const struct image_key *b)
{
    return !memcmp(a, b, sizeof *a);
}

/* `list` gives an owner's ids and definitions, and `update` takes one of each. */
static int rekey_definitions(struct db *db, const struct image_owner *owner, const char *list,
                             const char *update, struct error *err)
{
    auto_rows struct rows rows = db_query(db, list, sql_text(owner->name));
    int r = 0;
    while (r >= 0 && rows_next(&rows)) {
        auto_free char *id = xstrdup(row_text(&rows, 0));
        auto_buffer struct buffer definition = {0};
        if (image_rekey(&owner->own_key, &owner->key, bytes_of(id), row_bytes(&rows, 1),
                        &definition))
            r = db_run(db, err, update, sql_text(id), sql_blob(buffer_bytes(&definition)));
    }
    return r < 0 ? r : rows_check(&rows, err);
}

static int choose_key(const struct merge *merge, struct image_owner *owner, struct error *err)
{
    int r = image_key_read(merge->sqlite, owner->name, &owner->own_key, err);
    owner->key = owner->own_key;
    if (r >= 0)
        r = image_key_read(merge->postgresql, owner->name, &owner->key, err);
    if (r < 0 || is_same_key(&owner->own_key, &owner->key))
        return r;
    r = rekey_definitions(merge->sqlite, owner,
                          "SELECT id, definition FROM snapshots WHERE owner = ?",
                          "UPDATE snapshots SET definition = ?2 WHERE id = ?1", err);
    return r < 0 ? r
                 : rekey_definitions(merge->sqlite, owner,
                                     "SELECT session, definition FROM checkpoints"
                                     " JOIN images ON number = image WHERE owner = ?",
                                     "UPDATE checkpoints SET definition = ?2 WHERE session = ?1",
                                     err);
}

int merge_images_begin(const struct merge *merge, struct image_owner **list, struct error *err)
{
    auto_rows struct rows rows =
        db_query(merge->sqlite, "SELECT owner, " BYTES_WITHOUT_SNAPSHOTS " FROM image_owners");
    /* With this, adding a chunk takes no lock on its owner's images. */
    int r = db_run(merge->postgresql, err, "SET LOCAL cordon.importing = on");
    while (r >= 0 && rows_next(&rows)) {
        struct image_owner *owner = NEW(struct image_owner);
        *owner = (struct image_owner){xstrdup(row_text(&rows, 0)), .bytes = row_int(&rows, 1),
                                      .next = *list};
        *list = owner;
        r = choose_key(merge, owner, err);
    }
    return r < 0 ? r : rows_check(&rows, err);
}

bool merge_rekey_chunk(const struct image_owner *list, const char *name, struct bytes digest,
                       struct bytes content, struct buffer *out)
{
    while (list && strcmp(list->name, name) != 0)
        list = list->next;
    return list && !is_same_key(&list->own_key, &list->key) &&
           image_rekey(&list->own_key, &list->key, digest, content, out);
}

/* An owner's key comes with its first image and goes with its last, so it may have changed. */
static int add_owner(struct db *db, const struct image_owner *owner, struct error *err)
{
    struct image_key present = owner->key;
    int r = images_lock(db, owner->name, err);
    if (r >= 0)
        r = image_key_read(db, owner->name, &present, err);
    if (r == 0)
        r = image_key_write(db, owner->name, &owner->key, err);
    if (r < 0)
        return r;
    /* This errno has the transaction run again. */
    if (!is_same_key(&present, &owner->key))
        return fail(err, EDEADLK,
                    "the snapshots of key \"%s\" keep changing in the database; try again",
                    owner->name);
    return db_run(db, err, "UPDATE image_owners SET used_bytes = used_bytes + ? WHERE owner = ?",
                  sql_int(owner->bytes), sql_text(owner->name));
}

int merge_image_owners(const struct merge *merge, const struct image_owner *list, struct error *err)
{
    int r = 0;
    for (; list && r >= 0; list = list->next)
        r = add_owner(merge->postgresql, list, err);
    return r;
}
