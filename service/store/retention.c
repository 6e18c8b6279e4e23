#include "store/retention.h"

#include <stdatomic.h>

#include "store/jobs_shared.h"
#include "store/payloads.h"

/* store_sessions_add() counts the same. */
#define SQLITE_SESSION_SIZE "(?1 + length(CAST(settings AS BLOB)))"
#define POSTGRESQL_SESSION_SIZE "(?1 + octet_length(settings))"

static _Atomic int64_t total_size;
static void (*_Atomic watcher)(void);

int64_t store_retained_size(void)
{
    return total_size;
}

void store_watch_size(void (*on_change)(void))
{
    watcher = on_change;
}

void store_add_size(int64_t bytes)
{
    total_size += bytes;
    void (*on_change)(void) = watcher;
    if (on_change)
        on_change();
}

static int add_up_rows(struct db *db, int64_t *ret, struct error *err)
{
    return db_integer(db, ret, err,
                      "SELECT (SELECT total(size) FROM jobs) + (SELECT total(size) FROM batches)"
                      " + (SELECT total(" SQLITE_SESSION_SIZE ") FROM sessions)",
                      sql_int(ROW_OVERHEAD_BYTES));
}

/* Triggers add a row for each change of size, and whoever finds many folds them into one. */
static int add_up_changes(struct db *db, int64_t *ret, struct error *err)
{
    return db_integer(
        db, ret, err,
        "WITH total AS (SELECT sum(change) AS bytes, count(*) AS count FROM retained_bytes),"
        " folded AS (DELETE FROM retained_bytes WHERE (SELECT count > 100"
        "  AND pg_try_advisory_xact_lock(hashtext('cordon folding'), 0) FROM total) RETURNING "
        "change),"
        " added AS (INSERT INTO retained_bytes SELECT sum(change) FROM folded HAVING count(*) > 0)"
        " SELECT bytes FROM total");
}

int store_measure(struct error *err)
{
    auto_reader struct db *db = db_reader();
    int64_t counted = total_size, measured = 0;
    int r = (store_is_shared() ? add_up_changes : add_up_rows)(db, &measured, err);
    /* What was saved while the rows were being read stays counted. */
    if (r >= 0)
        total_size += measured - counted;
    return r;
}

/* A job's number is close to the time of its creation. */
#define OLDEST_RECORDS(session_size)                                                             \
    "SELECT * FROM (SELECT false, number, size, updated_at, number AS age FROM jobs"             \
    "  WHERE number > ?2 AND NOT " SQL_UNFINISHED " ORDER BY number LIMIT ?3) AS jobs UNION ALL" \
    " SELECT * FROM (SELECT true, number, " session_size                                         \
    ", ended_at, ended_at AS age FROM sessions"                                                  \
    "  WHERE ended_at IS NOT NULL ORDER BY ended_at LIMIT ?3) AS sessions ORDER BY age LIMIT ?3"

int store_oldest_records(int64_t after_job, struct ended_record *found, size_t max,
                         struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(
        db, SQL_FOR(OLDEST_RECORDS(SQLITE_SESSION_SIZE), OLDEST_RECORDS(POSTGRESQL_SESSION_SIZE)),
        sql_int(ROW_OVERHEAD_BYTES), sql_int(after_job), sql_int((int64_t)max));
    int count = 0;
    while (rows_next(&rows))
        found[count++] =
            (struct ended_record){row_int(&rows, 0), row_int(&rows, 1), row_int(&rows, 2),
                                  row_int(&rows, 3), row_int(&rows, 4)};
    int r = rows_check(&rows, err);
    return r < 0 ? r : count;
}

struct removal {
    const struct ended_record *records;
    size_t count;
    int64_t batches_before;
    int64_t freed;
};

static int remove_job(struct db *db, int64_t number, struct error *err)
{
    json_auto_t *tagged = NULL; /* These are the summary's members that tags are made from. */
    {
        auto_rows struct rows rows =
            db_query(db,
                     SQL_FOR("DELETE FROM jobs WHERE number = ? RETURNING json_object("
                             "'metadata', json_extract(summary, '$.metadata'),"
                             " 'passed', json(json_type(summary, '$.passed')))",
                             "DELETE FROM jobs WHERE number = ? RETURNING summary"),
                     sql_int(number));
        while (rows_next(&rows))
            tagged = row_json(&rows, 0);
        int r = rows_check(&rows, err);
        if (r < 0)
            return r;
    }
    int r = for_each_tag(db, "DELETE FROM job_tags WHERE tag = ? AND job = ?", number, tagged, err);
    if (r >= 0)
        r = remove_callback(db, number, err);
    return r < 0 ? r : payloads_drop(db, job_holder(number).name, err);
}

static int remove_records(struct db *db, void *argument, struct error *err)
{
    struct removal *removal = argument;
    removal->freed = 0;
    int r = 0;
    for (size_t i = 0; i < removal->count && r >= 0; i++) {
        const struct ended_record *record = &removal->records[i];
        r = record->is_session
                ? db_run(db, err, "DELETE FROM sessions WHERE number = ?", sql_int(record->number))
                : remove_job(db, record->number, err);
        removal->freed += record->size;
    }
    return r;
}

#define EMPTY_BATCHES \
    "batches WHERE number < ? AND NOT EXISTS (SELECT 1 FROM jobs WHERE batch = batches.number)"

static int remove_batches(struct db *db, void *argument, struct error *err)
{
    struct removal *removal = argument;
    removal->freed = 0;
    auto_rows struct rows rows =
        db_query(db, "DELETE FROM " EMPTY_BATCHES " RETURNING number, size",
                 sql_int(removal->batches_before));
    while (rows_next(&rows)) {
        removal->freed += row_int(&rows, 1);
        const struct holder holder = batch_holder(row_int(&rows, 0));
        int r = payloads_drop(db, holder.name, err);
        /* If two replicas ended its last queued jobs at once, each left its secrets to the other.
         */
        if (r >= 0)
            r = delete_sealed_value(db, holder, err);
        if (r < 0)
            return r;
    }
    return rows_check(&rows, err);
}

static int carry_out(db_change *change, struct removal *removal, struct error *err)
{
    int r = db_write(change, removal, err);
    if (r < 0)
        return r;
    total_size -= removal->freed;
    return payloads_collect(err);
}

int store_remove_records(const struct ended_record *records, size_t count, struct error *err)
{
    return carry_out(remove_records, &(struct removal){.records = records, .count = count}, err);
}

int store_remove_empty_batches(int64_t before, struct error *err)
{
    /* This looks first, so that an idle service writes nothing. */
    int64_t found = 0;
    {
        auto_reader struct db *db = db_reader();
        int r = db_integer(db, &found, err, "SELECT 1 FROM " EMPTY_BATCHES, sql_int(before));
        if (r < 0 || !found)
            return r;
    }
    return carry_out(remove_batches, &(struct removal){.batches_before = before}, err);
}
