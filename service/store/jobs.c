/* Saving and reading single jobs and batches. Lists are in jobs_search.c. */
#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/secret_variables.h"
#include "store/jobs_shared.h"
#include "store/payloads.h"
#include "store/queue.h"
#include "store/retention.h"
#include "store/seal.h"

/* Each entry of a job's metadata counts this much for its row in job_tags. */
enum { TAG_BYTES = 32 };

struct holder holder_of(const char *kind, int64_t number)
{
    struct holder holder;
    (void)snprintf(holder.name, sizeof holder.name, "%s %" PRId64, kind, number);
    return holder;
}

struct holder job_holder(int64_t number)
{
    return holder_of("job", number);
}

struct holder batch_holder(int64_t number)
{
    return holder_of("batch", number);
}

/* Secrets */

static const char fingerprint_label[] = "fingerprint";

void seal_variables(struct buffer *out, struct holder holder, const json_t *secrets)
{
    auto_buffer struct buffer text = {0};
    json_add_to(&text, secrets, 0);
    seal_bytes(out, holder.name, buffer_bytes(&text));
}

int save_sealed_value(struct db *db, struct holder holder, const struct buffer *sealed,
                      struct error *err)
{
    if (!sealed->size)
        return 0;
    return db_send(db, err, "INSERT INTO sealed_values (name, value) VALUES (?, ?)",
                   sql_text(holder.name), sql_blob(buffer_bytes(sealed)));
}

int read_sealed_value(struct holder holder, struct buffer *out, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return unseal_row(db, holder.name, out, err);
}

int delete_sealed_value(struct db *db, struct holder holder, struct error *err)
{
    return db_send(db, err, "DELETE FROM sealed_values WHERE name = ?", sql_text(holder.name));
}

static int restore_sealed_variables(struct holder holder, json_t *request, struct error *err)
{
    auto_buffer struct buffer text = {0};
    int r = read_sealed_value(holder, &text, err);
    if (r < 0)
        error_add_context(err, "its secret variables cannot be opened");
    if (r < 0 || !text.size)
        return r;
    json_auto_t *secrets = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    return json_object_update(json_object_get(request, "env"), secrets) < 0
               ? fail(err, EBADMSG, "its secret variables are damaged")
               : 0;
}

/* A job that has left the queue is never run again, so it has no more use for its secrets. Those of
 * a batch's defaults go with its last queued job. */
static int delete_sealed_variables(struct db *db, const struct job_row *row, struct error *err)
{
    int r = delete_sealed_value(db, job_holder(row->number), err);
    if (r < 0 || !row->batch)
        return r;
    struct holder batch = batch_holder(row->batch);
    int64_t is_unused = 0;
    r = db_integer(
        db, &is_unused, err,
        SQL_INDEXED_BY("SELECT NOT EXISTS (SELECT 1 FROM jobs", "jobs_by_status",
                       " WHERE status = 'queued' AND batch = ?) FROM sealed_values WHERE name = ?"),
        sql_int(row->batch), sql_text(batch.name));
    return r < 0 || !is_unused ? r : delete_sealed_value(db, batch, err);
}

/* The rest of a request is stored in clear, so with its plain fingerprint anyone could test guesses
 * of the secret values. */
char *seal_fingerprint(const char *fingerprint)
{
    auto_buffer struct buffer sealed = {0};
    struct buffer text = {0};
    seal_bytes(&sealed, fingerprint_label, bytes_of(fingerprint));
    base64_add(&text, buffer_bytes(&sealed));
    return buffer_take(&text);
}

/* A sealed fingerprint is told from a plain one by its length. */
int open_fingerprint(struct bytes stored, char ret[SHA256_HEX_SIZE], struct error *err)
{
    auto_buffer struct buffer sealed = {0}, plain = {0};
    if (stored.size >= SHA256_HEX_SIZE) {
        (void)base64_parse(&sealed, stored);
        if (unseal_bytes(&plain, fingerprint_label, buffer_bytes(&sealed), err) < 0)
            return refuse(err, ERROR_CONFLICT,
                          "this Idempotency-Key was used before the service's seal key changed, so"
                          " the two requests cannot be compared; use a new key");
        stored = buffer_bytes(&plain);
    }
    (void)snprintf(ret, SHA256_HEX_SIZE, "%.*s", (int)stored.size, stored.data);
    return 0;
}

/* Saving */

enum { PAYLOAD_REQUEST = ARTIFACT_COUNT, PAYLOAD_COUNT };

/* A row in the form in which it is written. The caller's thread makes this, so that the one writer
 * does not wait for any serializing, sealing or file writing. */
struct prepared {
    struct buffer summary, request, sealed_variables;
    char *sealed_fingerprint;
    struct payload payloads[PAYLOAD_COUNT];
    int64_t size;
};

struct saving {
    const struct job_row *rows;
    size_t count;
    const struct batch_row *batch;
    struct prepared *prepared; /* There is one for each row, and then one for the batch. */
    bool has_secrets;
};

static void prepare_request(struct saving *saving, struct prepared *prepared, json_t *request,
                            struct holder holder, bool is_queued)
{
    json_auto_t *secrets = secret_variables_of(request);
    bool has_secrets = secrets || callback_secret_of(request);
    json_auto_t *rest = has_secrets ? without_secret_values(request) : json_incref(request);
    json_add_to(&prepared->request, rest, 0);
    if (secrets && is_queued)
        seal_variables(&prepared->sealed_variables, holder, secrets);
    saving->has_secrets |= has_secrets;
}

static int prepare_payloads(struct prepared *prepared, const struct bytes *artifacts,
                            struct error *err)
{
    int r = 0;
    for (int i = 0; i < PAYLOAD_COUNT && r >= 0; i++) {
        struct bytes data = i == PAYLOAD_REQUEST ? buffer_bytes(&prepared->request) : artifacts[i];
        prepared->size += (int64_t)data.size;
        r = payload_prepare(&prepared->payloads[i], data, err);
    }
    return r;
}

static int prepare_row(struct saving *saving, struct prepared *prepared, const struct job_row *row,
                       struct error *err)
{
    json_add_to(&prepared->summary, row->summary, 0);
    size_t tags = json_object_size(json_object_get(row->summary, "metadata"));
    if (row->layout)
        prepared->size = (int64_t)(ROW_OVERHEAD_BYTES + prepared->summary.size + tags * TAG_BYTES);
    if (row->request)
        prepare_request(saving, prepared, row->request, job_holder(row->number),
                        !strcmp(row->status, "queued"));
    return prepare_payloads(prepared, row->artifacts, err);
}

static int prepare_all(struct saving *saving, struct error *err)
{
    static const struct bytes no_artifacts[ARTIFACT_COUNT];
    int r = 0;
    for (size_t i = 0; i < saving->count && r >= 0; i++)
        r = prepare_row(saving, &saving->prepared[i], &saving->rows[i], err);
    const struct batch_row *batch = saving->batch;
    if (r >= 0 && batch) {
        /* A batch that comes without rows is synchronous, and is not run again after a restart. */
        struct prepared *prepared = &saving->prepared[saving->count];
        prepare_request(saving, prepared, batch->defaults, batch_holder(batch->number),
                        saving->count > 0);
        r = prepare_payloads(prepared, no_artifacts, err);
    }
    for (size_t i = 0; i < saving->count && saving->has_secrets; i++)
        if (saving->rows[i].fingerprint)
            saving->prepared[i].sealed_fingerprint = seal_fingerprint(saving->rows[i].fingerprint);
    return r;
}

/* Records the payload files and the sealed variables that go with a row. */
static int write_attachments(struct db *db, const struct prepared *prepared, struct holder holder,
                             struct error *err)
{
    int r = save_sealed_value(db, holder, &prepared->sealed_variables, err);
    for (int i = 0; i < PAYLOAD_COUNT && r >= 0; i++)
        r = payload_register(db, &prepared->payloads[i], holder.name, err);
    return r;
}

int for_each_tag(struct db *db, const char *sql, int64_t number, const json_t *summary,
                 struct error *err)
{
    const char *key;
    json_t *metadata = json_object_get(summary, "metadata"), *value;
    json_object_foreach(metadata, key, value)
    {
        int r = db_send(db, err, sql, sql_int(metadata_tag(key, value)), sql_int(number));
        if (r < 0)
            return r;
    }
    const json_t *passed = json_member(summary, "passed");
    return passed
               ? db_send(db, err, sql, sql_int(passed_tag(json_is_true(passed))), sql_int(number))
               : 0;
}

int save_tags(struct db *db, int64_t number, const json_t *summary, struct error *err)
{
    return for_each_tag(db, "INSERT INTO job_tags (tag, job) VALUES (?, ?) ON CONFLICT DO NOTHING",
                        number, summary, err);
}

static int write_row(struct db *db, const struct job_row *row, const struct prepared *prepared,
                     struct error *err)
{
    const struct payload *request = &prepared->payloads[PAYLOAD_REQUEST];
    const struct payload *inlined = &prepared->payloads[ARTIFACT_INLINE];
    const struct payload *download = &prepared->payloads[ARTIFACT_DOWNLOAD];
    const char *fingerprint =
        prepared->sealed_fingerprint ? prepared->sealed_fingerprint : row->fingerprint;
    int r = db_send(
        db, err,
        "INSERT INTO jobs (number, owner, status, updated_at, size, sha256, session_id, batch,"
        " idempotency_key, fingerprint, summary, terms, layout, request, request_checksums,"
        " shown, shown_checksums, attached, attached_checksums,"
        " created_at, wall_us, verdict, short_id)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
        " ON CONFLICT (number) DO UPDATE SET status = excluded.status,"
        " updated_at = excluded.updated_at, size = jobs.size + excluded.size,"
        " summary = excluded.summary, layout = excluded.layout,"
        " wall_us = excluded.wall_us, verdict = excluded.verdict,"
        " shown = excluded.shown, shown_checksums = excluded.shown_checksums,"
        " attached = excluded.attached, attached_checksums = excluded.attached_checksums",
        sql_int(row->number), sql_text(row->owner), sql_text(row->status), sql_int(row->updated_at),
        sql_int(prepared->size), sql_text(row->sha256), sql_text(row->session_id),
        sql_int(row->batch), sql_text(row->idempotency_key), sql_text(fingerprint),
        sql_text(prepared->summary.data), sql_json(row->options), sql_json(row->layout),
        sql_payload(request), sql_checksums(request), sql_payload(inlined), sql_checksums(inlined),
        sql_payload(download), sql_checksums(download), sql_int(row->created_at),
        sql_int(row->wall_us), sql_text(row->verdict), sql_text(row->short_id));
    /* Replicas find each other's unfinished jobs by their rows. */
    if (r >= 0 && (row->layout || (row->request && row->queue_change)))
        r = save_tags(db, row->number, row->summary, err);
    if (r >= 0 && !row->request)
        r = delete_sealed_variables(db, row, err);
    if (r >= 0 && row->callback_url)
        r = insert_callback(db, row, err);
    if (r >= 0 && row->layout && !row->request)
        r = make_callback_pending(db, row, err);
    return r < 0 ? r : write_attachments(db, prepared, job_holder(row->number), err);
}

static int write_batch(struct db *db, const struct batch_row *batch,
                       const struct prepared *prepared, struct error *err)
{
    const struct payload *defaults = &prepared->payloads[PAYLOAD_REQUEST];
    int r = db_run(db, err,
                   "INSERT INTO batches (number, size, terms, defaults, defaults_checksums)"
                   " VALUES (?, ?, ?, ?, ?)",
                   sql_int(batch->number), sql_int(prepared->size), sql_json(batch->options),
                   sql_payload(defaults), sql_checksums(defaults));
    return r < 0 ? r : write_attachments(db, prepared, batch_holder(batch->number), err);
}

static bool is_refused(const struct job_row *row)
{
    return row->queue_change && row->queue_change->result != QUEUE_CHANGED;
}

/* Tells whether the queue has let the row with this index be written, or after those, the batch. */
static bool is_written(const struct saving *saving, size_t index)
{
    return !saving->count || !is_refused(&saving->rows[index < saving->count ? index : 0]);
}

static int write_all_rows(struct db *db, void *argument, struct error *err)
{
    const struct saving *saving = argument;
    int r = queue_change_rows(db, saving->rows, saving->count, err);
    for (size_t i = 0; i < saving->count && r >= 0; i++)
        if (is_written(saving, i))
            r = write_row(db, &saving->rows[i], &saving->prepared[i], err);
    if (r >= 0 && saving->batch && is_written(saving, saving->count))
        r = write_batch(db, saving->batch, &saving->prepared[saving->count], err);
    return r;
}

static void release_prepared(struct prepared *prepared, bool is_committed)
{
    if (is_committed)
        store_add_size(prepared->size);
    for (int i = 0; i < PAYLOAD_COUNT; i++) {
        if (is_committed)
            payload_keep(&prepared->payloads[i]);
        payload_release(&prepared->payloads[i]);
    }
    buffer_free(&prepared->summary);
    buffer_free(&prepared->request);
    buffer_free(&prepared->sealed_variables);
    free(prepared->sealed_fingerprint);
}

int store_jobs_save(const struct job_row *rows, size_t count, const struct batch_row *batch,
                    struct error *err)
{
    size_t prepared_count = count + (batch != NULL);
    auto_free struct prepared *prepared = xcalloc(prepared_count, sizeof *prepared);
    struct saving saving = {rows, count, batch, prepared};
    auto_free char *lock = count ? queue_lock_for(rows) : NULL;
    int r = prepare_all(&saving, err);
    if (r >= 0)
        r = db_write_locked(lock, write_all_rows, &saving, err);
    for (size_t i = 0; i < prepared_count; i++)
        release_prepared(&prepared[i], r >= 0 && is_written(&saving, i));
    return r < 0 ? r : 0;
}

/* Reading */

json_t *with_owner(json_t *summary, const char *owner)
{
    (void)json_object_set_new(summary, "owner", json_of_owner(owner));
    return summary;
}

static int expect_row(struct rows *rows, struct error *err)
{
    if (rows_next(rows))
        return 0;
    int r = rows_check(rows, err);
    return r < 0 ? r : refuse(err, ERROR_NOT_FOUND, "the job is no longer kept");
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
    *ret = (struct stored_job){xstrdup(row_text(&rows, 0)), row_int(&rows, 1),
                               with_owner(row_json(&rows, 2), row_text(&rows, 0)),
                               row_json(&rows, 3), row_json(&rows, 4)};
    return 0;
}

void stored_job_free(struct stored_job *job)
{
    free(job->owner);
    json_decref(job->summary);
    json_decref(job->options);
    json_decref(job->layout);
    *job = (struct stored_job){0};
}

/* Where a payload is. The query takes a row's number, and gives the payload and its checksums. */
struct payload_column {
    const char *description, *query;
};

static const struct payload_column request_column = {
    "request", "SELECT request, request_checksums FROM jobs WHERE number = ?"};
static const struct payload_column defaults_column = {
    "defaults", "SELECT defaults, defaults_checksums FROM batches WHERE number = ?"};
static const struct payload_column artifact_columns[ARTIFACT_COUNT] = {
    [ARTIFACT_INLINE] = {"output", "SELECT shown, shown_checksums FROM jobs WHERE number = ?"},
    [ARTIFACT_DOWNLOAD] = {"files",
                           "SELECT attached, attached_checksums FROM jobs WHERE number = ?"},
};

static int find_payload(const struct payload_column *column, int64_t number,
                        struct stored_payload *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(db, column->query, sql_int(number));
    int r = expect_row(&rows, err);
    if (r >= 0)
        *ret = row_payload(&rows, 0);
    return r;
}

/* A file that went together with its row has expired. One whose row is still there is lost. */
static int explain_failed_read(const struct payload_column *column, int64_t number, int result,
                               struct error *err)
{
    auto_stored_payload struct stored_payload again = {0};
    int r = result == -ENOENT ? find_payload(column, number, &again, err) : 0;
    if (r < 0)
        return r;
    error_add_context(err, "cannot read the stored %s", column->description);
    return result;
}

static int read_payload(const struct payload_column *column, int64_t number, struct buffer *out,
                        struct error *err)
{
    auto_stored_payload struct stored_payload payload = {0};
    int r = find_payload(column, number, &payload, err);
    if (r < 0)
        return r;
    r = payload_read(&payload, out, err);
    return r < 0 ? explain_failed_read(column, number, r, err) : 0;
}

/* If `secrets` is not NULL, it names the holder of sealed variables to put back in the request. */
static int read_json(const struct payload_column *column, int64_t number,
                     const struct holder *secrets, json_t **ret, struct error *err)
{
    auto_buffer struct buffer text = {0};
    int r = read_payload(column, number, &text, err);
    if (r < 0)
        return r;
    json_auto_t *value = json_loadb(buffer_bytes(&text).data, text.size, JSON_ALLOW_NUL, NULL);
    if (!value)
        return explain_failed_read(column, number, fail(err, EBADMSG, "it is damaged"), err);
    r = secrets ? restore_sealed_variables(*secrets, value, err) : 0;
    if (r >= 0)
        *ret = TAKE(value);
    return r;
}

int store_job_read_request(int64_t number, json_t **ret, struct error *err)
{
    struct holder holder = job_holder(number);
    return read_json(&request_column, number, &holder, ret, err);
}

int store_batch_read_defaults(int64_t number, json_t **ret, struct error *err)
{
    struct holder holder = batch_holder(number);
    return read_json(&defaults_column, number, &holder, ret, err);
}

int store_job_read_redacted_request(int64_t number, json_t **ret, struct error *err)
{
    return read_json(&request_column, number, NULL, ret, err);
}

int store_batch_read_redacted_defaults(int64_t number, json_t **ret, struct error *err)
{
    return read_json(&defaults_column, number, NULL, ret, err);
}

int store_batch_read_options(int64_t number, json_t **ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT terms FROM batches WHERE number = ?", sql_int(number));
    int r = expect_row(&rows, err);
    if (r >= 0 && !(*ret = row_json(&rows, 0)))
        return fail(err, EBADMSG, "cannot read the stored batch: it is damaged");
    return r;
}

#define REQUEST_AND_DEFAULTS                                   \
    " FROM (SELECT request AS body FROM jobs WHERE number = ?" \
    " UNION ALL SELECT defaults FROM batches WHERE number = ?) AS bodies"

int store_job_request_size(int64_t number, int64_t batch, int64_t *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_integer(
        db, ret, err,
        SQL_FOR(
            "SELECT sum(iif(typeof(body) = 'text',"
            " (SELECT size FROM payloads WHERE name = body), length(body)))" REQUEST_AND_DEFAULTS,
            "SELECT sum(CASE WHEN substr(body, 1, 1) = '\\x01' THEN (SELECT size FROM payloads"
            " WHERE name = encode(substr(body, 2), 'escape')) ELSE length(body) - 1 "
            "END)" REQUEST_AND_DEFAULTS),
        sql_int(number), sql_int(batch));
}

int store_job_read_inline(int64_t number, struct buffer *out, struct error *err)
{
    return read_payload(&artifact_columns[ARTIFACT_INLINE], number, out, err);
}

int store_job_open_artifact(int64_t number, enum artifact artifact, size_t offset, size_t size,
                            struct error *err)
{
    auto_stored_payload struct stored_payload payload = {0};
    int r = find_payload(&artifact_columns[artifact], number, &payload, err);
    if (r < 0)
        return r;
    int fd = payload_open(&payload, offset, size, err);
    return fd < 0 ? explain_failed_read(&artifact_columns[artifact], number, fd, err) : fd;
}

int store_batch_has_failure(int64_t number, bool *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    int64_t found = 0;
    int r = db_integer(
        db, &found, err,
        SQL_INDEXED_BY(
            "SELECT 1 FROM jobs", "jobs_by_batch",
            " WHERE batch = ? AND NOT " SQL_UNFINISHED
            " AND status <> 'cancelled' AND (status <> 'succeeded'"
            " OR EXISTS (SELECT 1 FROM job_tags WHERE tag = ? AND job = number)) LIMIT 1"),
        sql_int(number), sql_int(passed_tag(false)));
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
    *ret_fingerprint = '\0';
    return found ? open_fingerprint(row_bytes(&rows, 1), ret_fingerprint, err)
                 : rows_check(&rows, err);
}

int store_job_next_renumbered(int64_t id_number, int64_t after, int64_t *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    /* The "+ 0" keeps the database from going through all jobs in the order of their numbers. */
    return db_integer(db, ret, err,
                      "SELECT min(number + 0) FROM jobs WHERE id_number = ? AND number + 0 > ?",
                      sql_int(id_number), sql_int(after));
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
        db_query(db, SQL_INDEXED_BY("SELECT number FROM jobs", "jobs_by_status",
                                    " WHERE " SQL_UNFINISHED " ORDER BY number + 0"));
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
