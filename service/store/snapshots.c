#include "store/snapshots.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "store/images_shared.h"
#include "store/retention.h"
#include "store/store.h"

#define THAT_SNAPSHOT "FROM snapshots WHERE id = ?1 AND owner = coalesce(?2, owner)"
/* PostgreSQL is not asked to parse the summary, since it refuses a NUL in any member. */
#define SQLITE_SESSION "json_extract(summary, '$.session_id')"
#define POSTGRESQL_SESSION "substring(summary FROM '\"session_id\":\"([^\"]*)')"
#define LIST(of_owner, session)                             \
    "SELECT number, summary FROM snapshots WHERE " of_owner \
    "number < ?2 AND (?4 IS NULL OR " session " = ?4) ORDER BY number DESC LIMIT ?3"
#define LIST_OF(of_owner) \
    SQL_FOR(LIST(of_owner, SQLITE_SESSION), LIST(of_owner, POSTGRESQL_SESSION))

struct addition {
    const struct snapshot_record *record;
    const struct checkpoint *checkpoint;
};

static int insert(struct db *db, void *argument, struct error *err)
{
    const struct addition *addition = argument;
    const struct snapshot_record *record = addition->record;
    auto_buffer struct buffer definition = {0};
    image_encrypt_json(record->image, record->id, record->definition, &definition);
    int r = session_fence(db, record->session_id, record->lease, err);
    if (r >= 0)
        r = images_lock(db, record->owner, err);
    if (r >= 0)
        r = db_run(db, err,
                   "INSERT INTO snapshots (id, owner, image, summary, definition, size)"
                   " VALUES (?1, ?2, ?3, ?4, ?5, length(?4) + length(?5) + ?6)",
                   sql_text(record->id), sql_text(record->owner), sql_int(record->image->number),
                   sql_json(record->summary), sql_blob(buffer_bytes(&definition)),
                   sql_int(ROW_OVERHEAD_BYTES));
    if (r >= 0)
        r = keyed_result_write(db, record->made_by, 0, record->id, NULL, err);
    if (r >= 0 && addition->checkpoint)
        r = checkpoint_write(db, addition->checkpoint, err);
    return r < 0 ? r : images_check_quota(db, record->owner, record->max_bytes, err);
}

int store_snapshots_add(const struct snapshot_record *record, const struct checkpoint *checkpoint,
                        struct error *err)
{
    int r = write_for_owner(record->owner, insert, &(struct addition){record, checkpoint}, err);
    if (r >= 0)
        images_sync();
    return r;
}

static int refuse_unknown(const char *id, struct error *err)
{
    return refuse(err, ERROR_NOT_FOUND, "There is no snapshot \"%.100s\".", id);
}

static int expect_row(struct rows *rows, const char *id, struct error *err)
{
    if (rows_next(rows))
        return 0;
    int r = rows_check(rows, err);
    return r < 0 ? r : refuse_unknown(id, err);
}

static json_t *summary_of(const struct rows *rows, __attribute__((unused)) void *unused)
{
    return row_json(rows, 1);
}

int store_snapshots_find(const char *owner, const char *id, json_t **ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT summary " THAT_SNAPSHOT, sql_text(id), sql_text(owner));
    int r = expect_row(&rows, id, err);
    if (r >= 0 && !(*ret = row_json(&rows, 0)))
        return fail(err, EBADMSG, "the record of %s is damaged", id);
    return r;
}

static int hold_image(struct db *db, void *argument, struct error *err)
{
    const struct snapshot_record *record = argument;
    struct image image = {.hold = record->image->hold};
    int r = images_lock(db, record->owner, err);
    if (r >= 0)
        r = db_integer(db, &image.number, err, "SELECT image " THAT_SNAPSHOT, sql_text(record->id),
                       sql_text(record->owner));
    return r < 0 || !image.number ? r : image_hold_write(db, &image, err);
}

int store_snapshots_open(const char *owner, const char *id, int64_t lease, struct image *ret_image,
                         json_t **ret_definition, char **ret_warning, struct error *err)
{
    if (store_is_shared()) {
        ret_image->hold = image_hold_new(lease, owner);
        int held = write_for_owner(owner, hold_image,
                                   &(struct snapshot_record){id, owner, .image = ret_image}, err);
        if (held < 0)
            return held;
    }
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(db, "SELECT image, definition, summary " THAT_SNAPSHOT,
                                          sql_text(id), sql_text(owner));
    int r = expect_row(&rows, id, err);
    if (r >= 0)
        r = image_find(db, row_int(&rows, 0), ret_image, err);
    if (r >= 0)
        r = image_decrypt_json(ret_image, id, row_bytes(&rows, 1), ret_definition, err);
    if (r < 0)
        return r;
    json_auto_t *summary = row_json(&rows, 2);
    const char *warning =
        json_text_member(json_array_get(json_object_get(summary, "warnings"), 0), "message");
    *ret_warning = warning ? xstrdup(warning) : NULL;
    return 0;
}

int store_snapshots_list(const char *owner, const char *session_id, const struct page *page,
                         json_t **ret, struct error *err)
{
    int64_t before = 0;
    int r = page_before(page, &before, err);
    if (r < 0)
        return r;
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query_page(db, owner ? LIST_OF("owner = ?1 AND ") : LIST_OF(""), sql_text(owner),
                      sql_int(before), sql_int(page->limit + 1), sql_text(session_id));
    return page_collect(page, &rows, summary_of, NULL, ret, err);
}

static int remove_row(struct db *db, void *argument, struct error *err)
{
    const struct snapshot_record *record = argument;
    return db_run(db, err, "DELETE " THAT_SNAPSHOT, sql_text(record->id), sql_text(record->owner));
}

/* `owner` is NULL for an admin, who may remove anyone's. */
static int find_owner(const char *owner, const char *id, char **ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT owner " THAT_SNAPSHOT, sql_text(id), sql_text(owner));
    int r = expect_row(&rows, id, err);
    if (r >= 0)
        *ret = xstrdup(row_text(&rows, 0));
    return r;
}

int store_snapshots_remove(const char *owner, const char *id, struct error *err)
{
    auto_free char *own = NULL;
    int r = find_owner(owner, id, &own, err);
    if (r >= 0)
        r = write_for_owner(own, remove_row, &(struct snapshot_record){id, own}, err);
    if (r > 0)
        images_collect();
    return r == 0 ? refuse_unknown(id, err) : r;
}
