/* Reading single jobs and batches. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "store/jobs_shared.h"
#include "store/payloads.h"

static int refuse_as_gone(struct error *err)
{
    return refuse(err, ERROR_NOT_FOUND, "the job is no longer kept");
}

static int expect_row(struct rows *rows, struct error *err)
{
    if (rows_next(rows))
        return 0;
    int r = rows_check(rows, err);
    return r < 0 ? r : refuse_as_gone(err);
}

int store_job_read(int64_t number, struct stored_job *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT owner, batch, summary, terms, layout FROM jobs WHERE number = ?",
                 sql_int(number));
    int r = expect_row(&rows, err);
    if (r < 0)
        return r;
    *ret = (struct stored_job){xstrdup(row_text(&rows, 0)), row_int(&rows, 1), row_json(&rows, 2),
                               row_json(&rows, 3), row_json(&rows, 4)};
    return 0;
}

void stored_job_free(struct stored_job *job)
{
    free(job->owner);
    json_decref(job->summary);
    json_decref(job->terms);
    json_decref(job->layout);
    *job = (struct stored_job){0};
}

static int read_payload(const char *sql, int64_t number, struct buffer *out, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(db, sql, sql_int(number));
    int r = expect_row(&rows, err);
    return r < 0 ? r : row_payload(&rows, 0, out, err);
}

static int read_json_payload(const char *sql, int64_t number, json_t **ret, struct error *err)
{
    auto_buffer struct buffer text = {0};
    int r = read_payload(sql, number, &text, err);
    if (r < 0)
        return r;
    json_t *value = json_loadb(buffer_bytes(&text).data, text.size, JSON_ALLOW_NUL, NULL);
    if (!value)
        return fail(err, EBADMSG, "a stored request is damaged");
    *ret = value;
    return 0;
}

int store_job_read_request(int64_t number, json_t **ret, struct error *err)
{
    return read_json_payload("SELECT request FROM jobs WHERE number = ?", number, ret, err);
}

int store_job_request_size(int64_t number, int64_t batch, int64_t *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_integer(db, ret, err,
                      "SELECT sum(iif(typeof(body) = 'text',"
                      " (SELECT size FROM payloads WHERE name = body), length(body)))"
                      " FROM (SELECT request AS body FROM jobs WHERE number = ?"
                      " UNION ALL SELECT defaults FROM batches WHERE number = ?)",
                      sql_int(number), sql_int(batch));
}

int store_job_read_shown(int64_t number, struct buffer *out, struct error *err)
{
    return read_payload("SELECT shown FROM jobs WHERE number = ?", number, out, err);
}

int store_job_open_product(int64_t number, enum product product, struct error *err)
{
    static const char *const queries[PRODUCT_COUNT] = {
        [PRODUCT_SHOWN] = "SELECT shown FROM jobs WHERE number = ?",
        [PRODUCT_ATTACHED] = "SELECT attached FROM jobs WHERE number = ?",
    };
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(db, queries[product], sql_int(number));
    int r = expect_row(&rows, err);
    if (r < 0)
        return r;
    int fd = row_open_payload(&rows, 0);
    if (fd == -ENOENT)
        return refuse_as_gone(err);
    return fd < 0 ? fail(err, -fd, "cannot open a job's files: %m") : fd;
}

int store_batch_read_terms(int64_t number, json_t **ret, struct error *err)
{
    return read_json_payload("SELECT CAST(terms AS BLOB) FROM batches WHERE number = ?", number,
                             ret, err);
}

int store_batch_read_defaults(int64_t number, json_t **ret, struct error *err)
{
    return read_json_payload("SELECT defaults FROM batches WHERE number = ?", number, ret, err);
}

int store_batch_has_failure(int64_t number, bool *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    int64_t found = 0;
    int r = db_integer(
        db, &found, err,
        "SELECT 1 FROM jobs INDEXED BY jobs_by_batch WHERE batch = ? AND NOT " SQL_UNFINISHED
        " AND status NOT IN ('succeeded', 'cancelled') LIMIT 1",
        sql_int(number));
    if (r >= 0)
        *ret = found;
    return r;
}

int store_job_find_by_key(const char *owner, const char *idempotency_key, int64_t *ret_number,
                          char ret_fingerprint[SHA256_HEX_SIZE], struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT number, fingerprint FROM jobs WHERE owner = ? AND idempotency_key = ?",
                 sql_text(owner), sql_text(idempotency_key));
    bool found = rows_next(&rows);
    *ret_number = found ? row_int(&rows, 0) : 0;
    (void)snprintf(ret_fingerprint, SHA256_HEX_SIZE, "%s", found ? row_text(&rows, 1) : "");
    return rows_check(&rows, err);
}

int store_jobs_last_number(int64_t *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_integer(db, ret, err, "SELECT max(number) FROM jobs");
}

int store_jobs_unfinished(int64_t **ret, size_t *ret_count, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT number FROM jobs INDEXED BY jobs_by_status WHERE " SQL_UNFINISHED
                     " ORDER BY number");
    auto_buffer struct buffer numbers = {0};
    while (rows_next(&rows))
        buffer_add(&numbers, &(int64_t){row_int(&rows, 0)}, sizeof(int64_t));
    int r = rows_check(&rows, err);
    if (r < 0)
        return r;
    *ret_count = numbers.size / sizeof(int64_t);
    *ret = (void *)buffer_take(&numbers);
    return 0;
}
