/* Adding and removing jobs, and keeping count of their size. */
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "store/jobs_shared.h"
#include "store/payloads.h"

/* For a row's other columns and its entries in the indexes, which are not measured. */
enum { ROW_BYTES = 256, TAG_BYTES = 32 };

static _Atomic int64_t total_size;

struct holder {
    char name[32];
};

static struct holder holder_of(const char *kind, int64_t number)
{
    struct holder holder;
    (void)snprintf(holder.name, sizeof holder.name, "%s %" PRId64, kind, number);
    return holder;
}

/* Saving */

enum { PAYLOAD_REQUEST = PRODUCT_COUNT, PAYLOAD_COUNT };

/* Everything is made text before the write, so that the one writer waits for none of it. */
struct prepared {
    struct buffer summary, request;
    struct payload payloads[PAYLOAD_COUNT];
    int64_t size;
};

struct saving {
    const struct job_row *rows;
    size_t count;
    const struct batch_row *batch;
    struct prepared *prepared; /* for each row, and then for the batch */
};

static int prepare_payloads(struct prepared *prepared, const json_t *request,
                            const struct bytes *products, struct error *err)
{
    if (request)
        json_add_to(&prepared->request, request, 0);
    int r = 0;
    for (int i = 0; i < PAYLOAD_COUNT && r >= 0; i++) {
        struct bytes data = i == PAYLOAD_REQUEST ? buffer_bytes(&prepared->request) : products[i];
        prepared->size += (int64_t)data.size;
        r = payload_prepare(&prepared->payloads[i], data, err);
    }
    return r;
}

static int prepare_row(struct prepared *prepared, const struct job_row *row, struct error *err)
{
    json_add_to(&prepared->summary, row->summary, 0);
    size_t tags = json_object_size(json_object_get(row->summary, "metadata"));
    if (row->layout)
        prepared->size = (int64_t)(ROW_BYTES + prepared->summary.size + tags * TAG_BYTES);
    return prepare_payloads(prepared, row->request, row->products, err);
}

static int register_payloads(struct db *db, const struct prepared *prepared, struct holder holder,
                             struct error *err)
{
    int r = 0;
    for (int i = 0; i < PAYLOAD_COUNT && r >= 0; i++)
        r = payload_register(db, &prepared->payloads[i], holder.name, err);
    return r;
}

static int for_each_tag(struct db *db, const char *sql, int64_t number, json_t *metadata,
                        struct error *err)
{
    const char *key;
    json_t *value;
    json_object_foreach(metadata, key, value)
    {
        int r = db_run(db, err, sql, sql_int(metadata_tag(key, value)), sql_int(number));
        if (r < 0)
            return r;
    }
    return 0;
}

static int write_row(struct db *db, const struct job_row *row, const struct prepared *prepared,
                     struct error *err)
{
    int r = db_run(
        db, err,
        "INSERT INTO jobs (number, owner, status, updated_at, size, sha256, session_id, batch,"
        " idempotency_key, fingerprint, summary, terms, layout, request, shown, attached)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (number) DO UPDATE SET status = excluded.status,"
        " updated_at = excluded.updated_at, size = size + excluded.size,"
        " summary = excluded.summary, layout = excluded.layout, shown = excluded.shown,"
        " attached = excluded.attached",
        sql_int(row->number), sql_text(row->owner), sql_text(row->status), sql_int(row->updated_at),
        sql_int(prepared->size), sql_text(row->sha256), sql_text(row->session_id),
        sql_int(row->batch), sql_text(row->idempotency_key), sql_text(row->fingerprint),
        sql_text(prepared->summary.data), sql_json(row->terms), sql_json(row->layout),
        sql_payload(&prepared->payloads[PAYLOAD_REQUEST]),
        sql_payload(&prepared->payloads[PRODUCT_SHOWN]),
        sql_payload(&prepared->payloads[PRODUCT_ATTACHED]));
    if (r >= 0 && row->layout)
        r = for_each_tag(db, "INSERT OR IGNORE INTO job_tags (tag, job) VALUES (?, ?)", row->number,
                         json_object_get(row->summary, "metadata"), err);
    return r < 0 ? r : register_payloads(db, prepared, holder_of("job", row->number), err);
}

static int write_batch(struct db *db, const struct batch_row *batch,
                       const struct prepared *prepared, struct error *err)
{
    int r =
        db_run(db, err, "INSERT INTO batches (number, size, terms, defaults) VALUES (?, ?, ?, ?)",
               sql_int(batch->number), sql_int(prepared->size), sql_json(batch->terms),
               sql_payload(&prepared->payloads[PAYLOAD_REQUEST]));
    return r < 0 ? r : register_payloads(db, prepared, holder_of("batch", batch->number), err);
}

static int write_all_rows(struct db *db, void *argument, struct error *err)
{
    const struct saving *saving = argument;
    int r = 0;
    for (size_t i = 0; i < saving->count && r >= 0; i++)
        r = write_row(db, &saving->rows[i], &saving->prepared[i], err);
    if (r >= 0 && saving->batch)
        r = write_batch(db, saving->batch, &saving->prepared[saving->count], err);
    return r;
}

static void settle(struct prepared *prepared, bool committed)
{
    if (committed)
        total_size += prepared->size;
    for (int i = 0; i < PAYLOAD_COUNT; i++) {
        if (committed)
            payload_keep(&prepared->payloads[i]);
        payload_release(&prepared->payloads[i]);
    }
    buffer_free(&prepared->summary);
    buffer_free(&prepared->request);
}

int store_jobs_save(const struct job_row *rows, size_t count, const struct batch_row *batch,
                    struct error *err)
{
    static const struct bytes no_products[PRODUCT_COUNT];
    size_t prepared_count = count + (batch != NULL);
    auto_free struct prepared *prepared = xcalloc(prepared_count, sizeof *prepared);
    int r = 0;
    for (size_t i = 0; i < count && r >= 0; i++)
        r = prepare_row(&prepared[i], &rows[i], err);
    if (r >= 0 && batch)
        r = prepare_payloads(&prepared[count], batch->defaults, no_products, err);
    if (r >= 0)
        r = db_write(write_all_rows, &(struct saving){rows, count, batch, prepared}, err);
    for (size_t i = 0; i < prepared_count; i++)
        settle(&prepared[i], r >= 0);
    return r < 0 ? r : 0;
}

/* Retention */

int64_t store_jobs_size(void)
{
    return total_size;
}

int store_jobs_measure(struct error *err)
{
    auto_reader struct db *db = db_reader();
    int64_t counted = total_size, measured = 0;
    int r = db_integer(db, &measured, err,
                       "SELECT (SELECT total(size) FROM jobs) + (SELECT total(size) FROM batches)");
    /* What was saved while the rows were being read stays counted. */
    if (r >= 0)
        total_size += measured - counted;
    return r;
}

int store_jobs_oldest(int64_t after, struct kept_job *found, size_t most, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT number, size, updated_at FROM jobs"
                 " WHERE number > ? AND NOT " SQL_UNFINISHED " ORDER BY number LIMIT ?",
                 sql_int(after), sql_int((int64_t)most));
    int count = 0;
    while (rows_next(&rows))
        found[count++] = (struct kept_job){row_int(&rows, 0), row_int(&rows, 1), row_int(&rows, 2)};
    int r = rows_check(&rows, err);
    return r < 0 ? r : count;
}

struct removal {
    const struct kept_job *jobs;
    size_t count;
    int64_t batches_before;
    int64_t freed;
};

static int remove_job(struct db *db, int64_t number, struct error *err)
{
    json_auto_t *metadata = NULL;
    {
        auto_rows struct rows rows = db_query(
            db, "DELETE FROM jobs WHERE number = ? RETURNING json_extract(summary, '$.metadata')",
            sql_int(number));
        while (rows_next(&rows))
            metadata = row_json(&rows, 0);
        int r = rows_check(&rows, err);
        if (r < 0)
            return r;
    }
    int r =
        for_each_tag(db, "DELETE FROM job_tags WHERE tag = ? AND job = ?", number, metadata, err);
    return r < 0 ? r : payloads_drop(db, holder_of("job", number).name, err);
}

static int remove_jobs(struct db *db, void *argument, struct error *err)
{
    struct removal *removal = argument;
    removal->freed = 0;
    int r = 0;
    for (size_t i = 0; i < removal->count && r >= 0; i++) {
        r = remove_job(db, removal->jobs[i].number, err);
        removal->freed += removal->jobs[i].size;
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
        int r = payloads_drop(db, holder_of("batch", row_int(&rows, 0)).name, err);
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

int store_jobs_remove(const struct kept_job *jobs, size_t count, struct error *err)
{
    return carry_out(remove_jobs, &(struct removal){.jobs = jobs, .count = count}, err);
}

int store_batches_remove_empty(int64_t before, struct error *err)
{
    /* Looked for first, so that an idle service writes nothing. */
    int64_t found = 0;
    {
        auto_reader struct db *db = db_reader();
        int r = db_integer(db, &found, err, "SELECT 1 FROM " EMPTY_BATCHES, sql_int(before));
        if (r < 0 || !found)
            return r;
    }
    return carry_out(remove_batches, &(struct removal){.batches_before = before}, err);
}
