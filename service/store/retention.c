#include "store/retention.h"

#include <stdatomic.h>

#include "store/jobs_shared.h"
#include "store/payloads.h"

/* store_sessions_add() counts the same. */
#define SESSION_SIZE "(?1 + length(CAST(settings AS BLOB)))"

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

int store_measure(struct error *err)
{
    auto_reader struct db *db = db_reader();
    int64_t counted = total_size, measured = 0;
    int r = db_integer(db, &measured, err,
                       "SELECT (SELECT total(size) FROM jobs) + (SELECT total(size) FROM batches)"
                       " + (SELECT total(" SESSION_SIZE ") FROM sessions)",
                       sql_int(ROW_OVERHEAD_BYTES));
    /* What was saved while the rows were being read stays counted. */
    if (r >= 0)
        total_size += measured - counted;
    return r;
}

int store_oldest_records(int64_t after_job, struct ended_record *found, size_t max,
                         struct error *err)
{
    auto_reader struct db *db = db_reader();
    /* A job's number is close to the time of its creation. */
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT false, number, size, updated_at, number AS age FROM jobs"
                 " WHERE number > ?2 AND NOT " SQL_UNFINISHED " UNION ALL"
                 " SELECT true, number, " SESSION_SIZE ", ended_at, ended_at FROM sessions"
                 " WHERE ended_at IS NOT NULL ORDER BY age LIMIT ?3",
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
                     "DELETE FROM jobs WHERE number = ? RETURNING json_object("
                     "'metadata', json_extract(summary, '$.metadata'),"
                     " 'passed', json(json_type(summary, '$.passed')))",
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
        int r = payloads_drop(db, batch_holder(row_int(&rows, 0)).name, err);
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
