/* An import is one transaction of PostgreSQL, which replicas do not wait for: its rows get numbers
 * that were set aside, and what needs a lock comes last. The table `imports` remembers it, so that
 * a second one cannot bring back what has since been run or deleted. */
#include "store/transfer/import.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "store/notifications.h"
#include "store/postgresql/connection.h"
#include "store/queue.h"
#include "store/seal.h"
#include "store/shared_environments.h"
#include "store/sqlite/connection.h"
#include "store/transfer/copier.h"
#include "store/transfer/merge.h"
#include "store/transfer/source.h"

struct import {
    const struct import_options *options;
    struct import_source *source;
    struct import_report *report;
    char digest[SHA256_HEX_SIZE];
};

void import_report_free(struct import_report *report)
{
    strings_free(&report->counts);
    strings_free(&report->notes);
    *report = (struct import_report){0};
}

/* Earlier imports */

/* It covers only what stays the same when the directory is copied, migrated or backed up. */
static int digest_contents(struct import *import, struct error *err)
{
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    auto_rows struct rows rows = db_query(
        import->source->db, "SELECT digest || created_at || ifnull(revoked_at, '') FROM keys"
                            " UNION ALL SELECT number || status FROM jobs"
                            " UNION ALL SELECT id FROM analyses UNION ALL SELECT id FROM sessions"
                            " UNION ALL SELECT id FROM snapshots"
                            " UNION ALL SELECT session || saved_at FROM checkpoints"
                            " UNION ALL SELECT sealed_name || updated_at FROM secrets"
                            " UNION ALL SELECT name || updated_at FROM environments ORDER BY 1");
    while (rows_next(&rows))
        fingerprint_add(&fingerprint, row_bytes(&rows, 0));
    fingerprint_end(&fingerprint, import->digest);
    return rows_check(&rows, err);
}

/* Returns 1 if it was imported as it is now. */
static int find_earlier_import(struct db *db, const struct import *import, struct error *err)
{
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT digest = ?, imported_at, last_job, last_short_id FROM imports"
                 " ORDER BY 1 DESC",
                 sql_text(import->digest));
    while (rows_next(&rows)) {
        if (row_int(&rows, 0)) {
            import->report->imported_at = row_int(&rows, 1);
            return 1;
        }
        int64_t has_job = 0;
        int r = db_integer(import->source->db, &has_job, err,
                           "SELECT 1 FROM jobs WHERE number = ? AND short_id = ?",
                           sql_int(row_int(&rows, 2)), sql_text(row_text(&rows, 3)));
        if (r < 0)
            return r;
        char time[TIMESTAMP_SIZE];
        format_timestamp(row_int(&rows, 1), time);
        if (has_job)
            return refuse(err, ERROR_CONFLICT,
                          "it was imported at %s, and has changed since. To import it as it is now,"
                          " use an empty database",
                          time);
    }
    return rows_check(&rows, err);
}

static int remember(struct db *db, const struct import *import, struct error *err)
{
    auto_rows struct rows last =
        db_query(import->source->db, "SELECT max(number), short_id FROM jobs");
    if (!rows_next(&last))
        return rows_check(&last, err);
    return db_run(db, err,
                  "INSERT INTO imports (digest, last_job, last_short_id, imported_at)"
                  " VALUES (?, ?, ?, clock_us())",
                  sql_text(import->digest), sql_int(row_int(&last, 0)),
                  sql_text(row_text(&last, 1)));
}

/* Importing */

static int count_contents(const struct import *import, struct error *err)
{
    static const struct {
        const char *label, *rows;
    } kinds[] = {
        {"keys", "keys"},
        {"jobs", "jobs"},
        {"  queued", "jobs WHERE status = 'queued'"},
        {"  with an idempotency key", "jobs WHERE idempotency_key IS NOT NULL"},
        {"batches", "batches"},
        {"callbacks", "callbacks"},
        {"analyses", "analyses"},
        {"secrets", "secrets"},
        {"sessions", "sessions"},
        {"  paused", "checkpoints"},
        {"ports", "ports"},
        {"snapshots", "snapshots"},
        {"environments", "environments"},
    };
    int r = 0;
    for (size_t i = 0; i < COUNT_OF(kinds) && r >= 0; i++) {
        int64_t count = 0;
        auto_free char *sql = xformat("SELECT count(*) FROM %s", kinds[i].rows);
        r = db_integer(import->source->db, &count, err, sql);
        strings_add_owned(&import->report->counts, xformat("%s: %" PRId64, kinds[i].label, count));
    }
    return r;
}

/* Keys are merged last, but a conflict among them should not take the whole import to find. */
static int rehearse_keys(struct merge merge, struct error *err)
{
    auto_strings struct strings unused = {0};
    merge.notes = &unused;
    int r = db_run(merge.postgresql, err, "SAVEPOINT rehearsal");
    if (r >= 0)
        r = sqlite_script(merge.sqlite, "SAVEPOINT rehearsal", err);
    if (r >= 0)
        r = merge_keys(&merge, err);
    if (r >= 0)
        r = sqlite_script(merge.sqlite, "ROLLBACK TO rehearsal", err);
    return r < 0 ? r : db_run(merge.postgresql, err, "ROLLBACK TO rehearsal");
}

static int move_contents(struct db *db, const struct import *import, struct error *err)
{
    auto_disconnect struct db *other = pg_new_connection(PG_WORKER);
    const struct merge merge = {import->source->db, db, &import->report->notes};
    struct copier copier = {import->source->db,
                            db,
                            .is_import = true,
                            .files_fd = import->source->files_fd,
                            .salvage = import->options->salvage,
                            .is_interrupted = import->options->is_interrupted};
    auto_image_owners struct image_owner *image_owners = NULL;
    int r = merge_named_things(&merge, err);
    if (r >= 0)
        r = rehearse_keys(merge, err);
    if (r >= 0)
        r = merge_jobs(&merge, err);
    if (r >= 0)
        r = merge_images_begin(&merge, &image_owners, err);
    copier.image_owners = image_owners;
    if (r >= 0)
        r = copier_reserve_numbers(&copier, other, err);
    if (r >= 0)
        r = copier_copy(&copier, 0, TABLE_IMAGE_OWNERS, err);
    if (r >= 0)
        r = store_queue_adopt(db, err);
    if (r >= 0)
        r = merge_image_owners(&merge, image_owners, err);
    if (r >= 0)
        r = copier_copy(&copier, TABLE_IMAGES, TABLE_KEYS, err);
    if (r >= 0)
        r = merge_keys(&merge, err);
    if (r >= 0)
        r = copier_copy(&copier, TABLE_PORTS, TABLE_COUNT, err);
    if (r >= 0)
        r = db_notify(db, ENVIRONMENTS_TOPIC, "", err);
    import->report->damage_count = copier.damage_count;
    return r;
}

static int import_once(struct db *db, const struct import *import, struct error *err)
{
    int64_t is_alone = 0;
    /* The transaction waits while the directory is read. */
    int r = db_run(db, err, "SET LOCAL idle_in_transaction_session_timeout = '2min'");
    if (r >= 0)
        r = db_integer(db, &is_alone, err,
                       "SELECT pg_try_advisory_xact_lock('imports'::regclass::oid::bigint)");
    if (r >= 0 && !is_alone)
        return refuse(err, ERROR_BUSY, "another import is running; try again after it");
    if (r >= 0)
        r = find_earlier_import(db, import, err);
    if (r != 0)
        return r;
    r = count_contents(import, err);
    if (r >= 0)
        r = remember(db, import, err);
    if (r >= 0)
        r = move_contents(db, import, err);
    return r < 0 ? r : seal_bind_database(db, err);
}

/* The transaction may be run again, so what it does to the copy is undone. */
static int import_all(struct db *db, void *argument, struct error *err)
{
    const struct import *import = argument;
    struct error ignored;
    import_report_free(import->report);
    int r = sqlite_script(import->source->db, "BEGIN", err);
    if (r >= 0)
        r = import_once(db, import, err);
    (void)sqlite_script(import->source->db, "ROLLBACK", &ignored);
    return r;
}

/* This gives a new database its schema, and finds a wrong URL or key before any copying. */
static int prepare_database(struct db *db, struct error *err)
{
    int r = seal_check_database(NULL, err);
    if (r >= 0)
        r = store_open(STORE_COMMAND, err);
    if (r < 0)
        return r;
    r = seal_check_database(db, err);
    store_close();
    return r;
}

int store_import(const struct import_options *options, struct import_report *report,
                 struct error *err)
{
    auto_disconnect struct db *db = pg_new_connection(PG_WORKER);
    auto_import_source struct import_source source = IMPORT_SOURCE_INIT;
    struct import import = {options, &source, report};
    int r = prepare_database(db, err);
    if (r < 0)
        return r;
    r = import_source_open(options->directory, &source, err);
    if (r >= 0)
        r = digest_contents(&import, err);
    if (r >= 0)
        r = seal_check_database(db, err); /* Closing the store had dropped the key. */
    if (r >= 0)
        r = pg_transact(db, import_all, &import, err);
    seal_stop();
    if (r == COMMIT_IN_DOUBT)
        return fail(err, EIO,
                    "the database went away during the commit, so all or none of %s was imported."
                    " Run the same command again",
                    options->directory);
    if (r < 0)
        error_add_context(err, "nothing was imported from %s", options->directory);
    return r < 0 ? r : 0;
}
