/* Brings the rows from before migration 6 up to date: each payload gets its checksums, and secret
 * variables leave the requests and whatever quotes them. Then the database is rewritten, since the
 * clear values would otherwise stay in its free space and its log. */
#include "store/sqlite/upgrade.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/log.h"
#include "base/secret_variables.h"
#include "store/jobs_shared.h"
#include "store/sqlite/commits.h"
#include "store/sqlite/payload_files.h"

/* Short transactions keep the log small, and lose little work to a crash. */
enum { ROWS_PER_COMMIT = 256 };

/* Requests */

/* Returns the request, or NULL if it has no variables or cannot be read. */
static json_t *parse_if_it_has_variables(const struct stored_payload *stored)
{
    struct error ignored;
    auto_buffer struct buffer text = {0};
    auto_stored_payload struct stored_payload file = {stored->name ? xstrdup(stored->name) : NULL};
    if (file.name && payload_read(&file, &text, &ignored) < 0)
        return NULL;
    struct bytes request = buffer_bytes(file.name ? &text : &stored->data);
    if (!bytes_contain(request, "\"env\":"))
        return NULL;
    return json_loadb(request.data, request.size, JSON_ALLOW_NUL, NULL);
}

/* Runs `update`, which sets a payload and its checksums in the row `number`, with `request`. */
static int replace_request(struct db *db, const char *update, int64_t number, struct holder holder,
                           const json_t *request, const char *old_file, struct error *err)
{
    auto_buffer struct buffer text = {0};
    auto_payload struct payload payload = {0};
    json_add_to(&text, request, 0);
    int r = payload_prepare(&payload, buffer_bytes(&text), err);
    if (r >= 0)
        r = payload_register(db, &payload, holder.name, err);
    if (r >= 0)
        r = db_run(db, err, update, sql_payload(&payload), sql_checksums(&payload),
                   sql_int(number));
    if (r >= 0)
        r = db_run(db, err, "UPDATE payloads SET holder = NULL WHERE name = ?", sql_text(old_file));
    /* If the transaction fails after all, the next start removes the file as an orphan. */
    if (r >= 0)
        payload_keep(&payload);
    return r;
}

/* Takes the secret variables out of a stored request, and seals them if they are still needed. */
static int remove_secrets(struct db *db, const char *update, int64_t number, struct holder holder,
                          json_t *request, const char *old_file, bool is_queued, struct error *err)
{
    json_auto_t *secrets = secret_variables_of(request);
    if (!secrets)
        return 0;
    json_auto_t *rest = without_secret_values(request);
    int r = replace_request(db, update, number, holder, rest, old_file, err);
    if (r < 0 || !is_queued)
        return r;
    auto_buffer struct buffer sealed = {0};
    seal_variables(&sealed, holder, secrets);
    return save_sealed_value(db, holder, &sealed, err);
}

static struct sql_value sql_known_checksums(const struct stored_payload *payload)
{
    return payload->has_checksums ? sql_blob(buffer_bytes(&payload->checksums)) : sql_null();
}

/* Findings */

static int mask_verdict(struct db *db, const char *id, const struct strings *env, struct error *err)
{
    int64_t number = 0;
    json_auto_t *verdict = NULL;
    json_auto_t *findings = NULL;
    {
        auto_rows struct rows rows =
            db_query(db,
                     "SELECT number, verdict, (SELECT json_group_array(json(finding))"
                     " FROM runtime_findings WHERE analysis = number) FROM analyses WHERE id = ?",
                     sql_text(id));
        if (!rows_next(&rows))
            return rows_check(&rows, err);
        number = row_int(&rows, 0);
        verdict = row_json(&rows, 1);
        findings = row_json(&rows, 2);
    }
    if (!verdict)
        return 0;
    mask_secrets_in_json(verdict, env);
    mask_secrets_in_json(findings, env);
    int r = db_run(db, err, "UPDATE analyses SET verdict = ? WHERE number = ?", sql_json(verdict),
                   sql_int(number));
    if (r >= 0)
        r = db_run(db, err, "DELETE FROM runtime_findings WHERE analysis = ?", sql_int(number));
    for (size_t i = 0; i < json_array_size(findings) && r >= 0; i++)
        r = db_run(db, err, "INSERT OR IGNORE INTO runtime_findings VALUES (?, ?)", sql_int(number),
                   sql_json(json_array_get(findings, i)));
    return r;
}

static int mask_job(struct db *db, int64_t number, const struct strings *env, struct error *err)
{
    json_auto_t *summary = NULL;
    {
        auto_rows struct rows rows =
            db_query(db, "SELECT summary FROM jobs WHERE number = ?", sql_int(number));
        summary = rows_next(&rows) ? row_json(&rows, 0) : NULL;
        if (!summary)
            return rows_check(&rows, err);
    }
    json_t *verdict = json_member(summary, "analysis");
    mask_secrets_in_json(verdict, env);
    mask_secrets_in_json(json_member(summary, "denials"), env);
    /* A blocked job's error repeats the verdict. Any other is the program's own output. */
    if (bytes_equal(json_bytes(json_member(summary, "status")), bytes_of("blocked")))
        mask_secrets_in_json(json_member(summary, "error"), env);
    int r = db_run(db, err, "UPDATE jobs SET summary = ? WHERE number = ?", sql_json(summary),
                   sql_int(number));
    return r < 0 ? r : mask_verdict(db, json_text_member(verdict, "id"), env, err);
}

static void add_secrets_to(struct strings *env, json_t *request)
{
    json_auto_t *secrets = secret_variables_of(request);
    const char *name;
    json_t *value;
    json_object_foreach(secrets, name, value)
    {
        strings_add_owned(env, xformat("%s=%s", name, json_bytes(value).data));
    }
}

/* Steps */

struct step {
    const char *name;
    /* Handles the first row after `position` and moves that to it. Returns 0 if there is none. */
    int (*upgrade_next)(struct db *db, struct step *step, struct error *err);
    int64_t position;
    /* A batch's jobs follow each other, so its defaults are parsed once for them all. */
    int64_t batch;
    struct strings batch_secrets;
};

static int load_batch_secrets(struct db *db, struct step *step, int64_t batch, struct error *err)
{
    if (batch == step->batch)
        return 0;
    step->batch = batch;
    strings_free(&step->batch_secrets);
    auto_rows struct rows rows = db_query(
        db, "SELECT defaults, defaults_checksums FROM batches WHERE number = ?", sql_int(batch));
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    auto_stored_payload struct stored_payload stored = row_payload(&rows, 0);
    json_auto_t *defaults = parse_if_it_has_variables(&stored);
    add_secrets_to(&step->batch_secrets, defaults);
    return 0;
}

static int upgrade_job(struct db *db, struct step *step, struct error *err)
{
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT number, batch, status = 'queued', fingerprint, request, NULL, shown, NULL,"
                 " attached, NULL FROM jobs WHERE number > ? ORDER BY number LIMIT 1",
                 sql_int(step->position));
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    int64_t number = step->position = row_int(&rows, 0), batch = row_int(&rows, 1);
    bool is_queued = row_int(&rows, 2);
    auto_free char *fingerprint = row_is_null(&rows, 3) ? NULL : xstrdup(row_text(&rows, 3));
    auto_stored_payload struct stored_payload request = row_payload(&rows, 4);
    auto_stored_payload struct stored_payload inlined = row_payload(&rows, 6);
    auto_stored_payload struct stored_payload download = row_payload(&rows, 8);
    rows_close(&rows);

    int r = load_batch_secrets(db, step, batch, err);
    struct stored_payload *payloads[] = {&request, &inlined, &download};
    for (size_t i = 0; i < COUNT_OF(payloads) && r >= 0; i++)
        r = payload_add_checksums(db, payloads[i], err);

    json_auto_t *body = parse_if_it_has_variables(&request);
    auto_strings struct strings secrets = {0};
    add_secrets_to(&secrets, body);
    strings_add_all(&secrets, &step->batch_secrets);
    /* A batch's fingerprint also covers its later jobs, which may have secrets of their own. */
    auto_free char *sealed =
        fingerprint && (secrets.count || batch) ? seal_fingerprint(fingerprint) : NULL;
    if (r >= 0)
        r = db_run(db, err,
                   "UPDATE jobs SET fingerprint = ifnull(?, fingerprint), request_checksums = ?,"
                   " shown_checksums = ?, attached_checksums = ? WHERE number = ?",
                   sql_text(sealed), sql_known_checksums(&request), sql_known_checksums(&inlined),
                   sql_known_checksums(&download), sql_int(number));
    if (r >= 0)
        r = remove_secrets(db,
                           "UPDATE jobs SET request = ?, request_checksums = ? WHERE number = ?",
                           number, job_holder(number), body, request.name, is_queued, err);
    if (r >= 0 && secrets.count)
        r = mask_job(db, number, &secrets, err);
    return r < 0 ? r : 1;
}

static int upgrade_batch(struct db *db, struct step *step, struct error *err)
{
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT number, EXISTS (SELECT 1 FROM jobs INDEXED BY jobs_by_batch"
                 " WHERE batch = batches.number AND status = 'queued'), defaults, NULL"
                 " FROM batches WHERE number > ? ORDER BY number LIMIT 1",
                 sql_int(step->position));
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    int64_t number = step->position = row_int(&rows, 0);
    bool is_queued = row_int(&rows, 1);
    auto_stored_payload struct stored_payload defaults = row_payload(&rows, 2);
    rows_close(&rows);

    json_auto_t *body = parse_if_it_has_variables(&defaults);
    int r = payload_add_checksums(db, &defaults, err);
    if (r >= 0)
        r = db_run(db, err, "UPDATE batches SET defaults_checksums = ? WHERE number = ?",
                   sql_known_checksums(&defaults), sql_int(number));
    if (r >= 0)
        r = remove_secrets(
            db, "UPDATE batches SET defaults = ?, defaults_checksums = ? WHERE number = ?", number,
            batch_holder(number), body, defaults.name, is_queued, err);
    return r < 0 ? r : 1;
}

static int forget_step(struct db *db, void *name, struct error *err)
{
    int r = db_run(db, err, "DELETE FROM pending_upgrades WHERE step = ?", sql_text(name));
    return r < 0 ? r : 0;
}

/* Returns 1 while the step has rows left. */
static int advance(struct db *db, void *argument, struct error *err)
{
    struct step *step = argument;
    int r =
        db_integer(db, &step->position, err, "SELECT position FROM pending_upgrades WHERE step = ?",
                   sql_text(step->name));
    for (int count = 0; r >= 0 && count < ROWS_PER_COMMIT; count++) {
        r = step->upgrade_next(db, step, err);
        if (r == 0)
            return forget_step(db, (void *)step->name, err);
    }
    if (r >= 0)
        r = db_run(db, err, "UPDATE pending_upgrades SET position = ? WHERE step = ?",
                   sql_int(step->position), sql_text(step->name));
    return r < 0 ? r : 1;
}

/* Returns whether the query finds a row, or a negative errno. */
static int finds_row(const char *sql, const char *name, struct error *err)
{
    int64_t found = 0;
    auto_reader struct db *db = db_reader();
    int r = db_integer(db, &found, err, sql, sql_text(name));
    return r < 0 ? r : (int)found;
}

static int is_pending(const char *name, struct error *err)
{
    return finds_row("SELECT 1 FROM pending_upgrades WHERE step = ?", name, err);
}

static int run_step(struct step step, struct error *err)
{
    int r = is_pending(step.name, err);
    while (r > 0)
        r = db_write(advance, &step, err);
    strings_free(&step.batch_secrets);
    return r;
}

int upgrade_finish(struct error *err)
{
    int r = is_pending("erase", err);
    if (r <= 0)
        return r;
    if (finds_row("SELECT 1 FROM pending_upgrades, jobs WHERE step = ?", "erase", err) > 0)
        log_info("Sealing the secret variables of stored jobs, and adding checksums. This happens"
                 " once. Backups that were made earlier still hold those values in clear");

    /* Jobs go first, because masking their findings takes the values in their batch's defaults. */
    r = run_step((struct step){"jobs", upgrade_job}, err);
    if (r >= 0)
        r = run_step((struct step){"batches", upgrade_batch}, err);
    if (r >= 0)
        r = payloads_collect(err);
    if (r >= 0)
        r = sqlite_erase_deleted_data(err);
    if (r >= 0)
        r = db_write(forget_step, "erase", err);
    if (r < 0)
        error_add_context(err,
                          "cannot finish the upgrade, which needs free room for twice the size of"
                          " the database; the next start goes on with it");
    return r;
}
