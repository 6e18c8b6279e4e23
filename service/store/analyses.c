#include "store/analyses.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/json.h"
#include "store/database.h"

enum { MAX_RUNTIME_FINDINGS = 64, EXPIRED_AT_ONCE = 200, SHARED_KEPT_MS = 1000 };

/* The test cases of a batch all ask for one verdict, and each case's commit empties the readers'
 * caches. So the verdict that was found last is kept, until a commit changes the table. Other
 * replicas' commits go unnoticed, so with those it is kept only briefly. */
static pthread_mutex_t last_found_lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    char *reuse_key;
    json_t *verdict;
    uint64_t changes;
    int64_t kept_until;
} last_found;

static void forget_last_found(void)
{
    LOCK(&last_found_lock);
    free(TAKE(last_found.reuse_key));
    json_decref(TAKE(last_found.verdict));
    last_found.changes++;
}

/* This copy of a record owns its text, so it can wait for a later commit. */
struct row {
    char *id, *owner, *sha256, *reuse_key, *verdict;
    int64_t created_at;
};

static struct row *row_new(const struct analysis_record *record)
{
    struct buffer verdict = {0};
    json_add_to(&verdict, record->verdict, 0);
    struct row *row = NEW(struct row);
    *row = (struct row){
        .id = xstrdup(record->id),
        .owner = xstrdup(record->owner),
        .sha256 = xstrdup(record->sha256),
        .reuse_key = record->reuse_key ? xstrdup(record->reuse_key) : NULL,
        .verdict = buffer_take(&verdict),
        .created_at = record->created_at,
    };
    return row;
}

/* This follows the row's commit. */
static void row_free(void *argument)
{
    struct row *row = argument;
    forget_last_found();
    free(row->id);
    free(row->owner);
    free(row->sha256);
    free(row->reuse_key);
    free(row->verdict);
    free(row);
}

static int insert_row(struct db *db, void *argument, struct error *err)
{
    const struct row *row = argument;
    return db_run(db, err,
                  "INSERT INTO analyses (id, owner, sha256, reuse_key, created_at, verdict)"
                  " VALUES (?, ?, ?, ?, ?, ?)",
                  sql_text(row->id), sql_text(row->owner), sql_text(row->sha256),
                  sql_text(row->reuse_key), sql_int(row->created_at), sql_text(row->verdict));
}

int analyses_add(const struct analysis_record *record, struct error *err)
{
    struct row *row = row_new(record);
    int r = db_write(insert_row, row, err);
    row_free(row);
    return r < 0 ? r : 0;
}

void analyses_add_later(const struct analysis_record *record)
{
    db_write_later(insert_row, row_new(record), row_free);
}

struct addition {
    char *id;
    json_t *findings;
};

static void addition_free(void *argument)
{
    struct addition *addition = argument;
    free(addition->id);
    json_decref(addition->findings);
    free(addition);
}

static int insert_findings(struct db *db, void *argument, struct error *err)
{
    const struct addition *addition = argument;
    int r = 0;
    for (size_t i = 0; r >= 0 && i < json_array_size(addition->findings); i++)
        r = db_run(db, err,
                   "INSERT INTO runtime_findings SELECT number, ? FROM analyses"
                   " WHERE id = ? AND (SELECT count(*) FROM runtime_findings"
                   "                   WHERE analysis = number) < ? ON CONFLICT DO NOTHING",
                   sql_json(json_array_get(addition->findings, i)), sql_text(addition->id),
                   sql_int(MAX_RUNTIME_FINDINGS));
    return r;
}

void analyses_add_runtime_findings(const char *id, json_t *findings)
{
    struct addition *addition = NEW(struct addition);
    *addition = (struct addition){xstrdup(id), findings};
    db_write_later(insert_findings, addition, addition_free);
}

static json_t *read_verdict(const char *reuse_key)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(
        db, "SELECT verdict FROM analyses WHERE reuse_key = ? ORDER BY number DESC LIMIT 1",
        sql_text(reuse_key));
    return rows_next(&rows) ? row_json(&rows, 0) : NULL;
}

json_t *analyses_find(const char *reuse_key, bool must_be_newest)
{
    if (must_be_newest && store_is_shared())
        return read_verdict(reuse_key);
    uint64_t changes = 0;
    {
        LOCK(&last_found_lock);
        if (last_found.reuse_key && !strcmp(last_found.reuse_key, reuse_key) &&
            now_us() < last_found.kept_until)
            return json_deep_copy(last_found.verdict);
        changes = last_found.changes;
    }
    json_t *verdict = read_verdict(reuse_key);
    LOCK(&last_found_lock);
    if (verdict && changes == last_found.changes) {
        free(last_found.reuse_key);
        json_decref(last_found.verdict);
        last_found.reuse_key = xstrdup(reuse_key);
        last_found.verdict = json_deep_copy(verdict);
        last_found.kept_until = store_is_shared() ? deadline_in_ms(SHARED_KEPT_MS) : NEVER;
    }
    return verdict;
}

/* Each statement commits by itself. In groups, two replicas that wanted the same two verdicts could
 * deadlock. */
int analyses_claim(const char *reuse_key, int64_t ms, struct error *err)
{
    db_flush(); /* This replica may have just released it. */
    auto_reader struct db *db = db_reader();
    int r =
        db_run(db, err,
               "DELETE FROM verdicts_in_progress WHERE reuse_key IN (SELECT reuse_key"
               " FROM verdicts_in_progress WHERE expires_at < clock_us() FOR UPDATE SKIP LOCKED)");
    if (r < 0)
        return r;
    return db_run(
        db, err,
        "INSERT INTO verdicts_in_progress VALUES (?, clock_us() + ? * 1000) ON CONFLICT DO NOTHING",
        sql_text(reuse_key), sql_int(ms));
}

static int delete_claim(struct db *db, void *reuse_key, struct error *err)
{
    return db_send(db, err, "DELETE FROM verdicts_in_progress WHERE reuse_key = ?",
                   sql_text(reuse_key));
}

void analyses_release(const char *reuse_key)
{
    db_write_later(delete_claim, xstrdup(reuse_key), free);
}

#define SELECT_LIST(joined_findings, condition)                                                 \
    "SELECT number, verdict, nullif(owner, ''),"                                                \
    " (SELECT '[' || " joined_findings " || ']' FROM runtime_findings WHERE analysis = number)" \
    " FROM analyses WHERE " condition " AND number < ?3 ORDER BY number DESC LIMIT ?4"
#define LIST_WHERE(condition)                            \
    SQL_FOR(                                             \
        SELECT_LIST("group_concat(finding)", condition), \
        SQL_PLAN_EACH_TIME SELECT_LIST("string_agg(finding, ',' ORDER BY finding)", condition))

/* There is one statement for each index. ?1 is the owner and ?2 the code's digest or its start. */
static const char *list_statement(const char *owner, const char *sha256)
{
    if (sha256 && strlen(sha256) < SHA256_HEX_SIZE - 1)
        return LIST_WHERE("sha256 > ?2 AND sha256 < ?2 || 'g' AND owner = coalesce(?1, owner)");
    if (sha256)
        return LIST_WHERE("sha256 = ?2 AND (?1 IS NULL OR owner = ?1)");
    return owner ? LIST_WHERE("owner = ?1") : LIST_WHERE("true");
}

static json_t *list_item(const struct rows *rows, __attribute__((unused)) void *context)
{
    json_t *verdict = row_json(rows, 1);
    json_auto_t *runtime_findings = row_json(rows, 3);
    (void)json_object_set_new(verdict, "owner", json_of_text(row_text(rows, 2)));
    (void)json_array_extend(json_object_get(verdict, "findings"), runtime_findings);
    return verdict;
}

int analyses_list(const char *owner, const char *sha256, const struct page *page, json_t **ret,
                  struct error *err)
{
    int64_t before = 0;
    int r = page_before(page, &before, err);
    if (r < 0)
        return r;
    db_flush();
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query_page(db, list_statement(owner, sha256), sql_text(owner), sql_text(sha256),
                      sql_int(before), sql_int(page->limit + 1));
    return page_collect(page, &rows, list_item, NULL, ret, err);
}

/* Numbers grow with time, so only the first rows are looked at, and no index of times is needed. */
static int delete_oldest(struct db *db, void *argument, struct error *err)
{
    const int64_t *time = argument;
    return db_run(db, err,
                  "DELETE FROM analyses WHERE created_at < ?"
                  " AND number IN (SELECT number FROM analyses ORDER BY number LIMIT ?)",
                  sql_int(*time), sql_int(EXPIRED_AT_ONCE));
}

int analyses_expire(int64_t time, struct error *err)
{
    int r = db_write(delete_oldest, &time, err);
    forget_last_found();
    return r;
}
