/* A job's number is the microsecond of its creation, so two busy hosts have a few in common. The
 * directory's job then gets a slightly lower one, with the rest of its batch, and keeps its id. */
#include <inttypes.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "store/jobs_shared.h"
#include "store/seal.h"
#include "store/transfer/merge.h"

/* The second is about a minute. Searches by time allow for a number that is early by ten. */
enum { NUMBERS_PER_QUERY = 4096, MAX_SHIFT_US = 1 << 26 };

/* These are the jobs of the submission ?1, which is a batch or a single job. */
#define MEMBERS "SELECT number FROM jobs WHERE number = ?1 OR batch = ?1"

/* Gives those of a JSON array of numbers that the database uses, each with its job's short id. */
static struct rows find_taken(const struct merge *merge, const char *numbers)
{
    return db_query(merge->postgresql,
                    "SELECT wanted, (SELECT short_id FROM jobs WHERE number = wanted)"
                    " FROM (SELECT value::bigint AS wanted"
                    "  FROM json_array_elements_text(?::json)) AS numbers"
                    " WHERE coalesce((SELECT true FROM jobs WHERE number = wanted),"
                    "  (SELECT true FROM batches WHERE number = wanted))",
                    sql_text(numbers));
}

/* Returns 1 if neither side uses any number that the submission would have after that shift. */
static int is_free(const struct merge *merge, int64_t submission, int64_t shift, struct error *err)
{
    auto_rows struct rows own =
        db_query(merge->sqlite,
                 "SELECT json_group_array(wanted),"
                 " max(EXISTS (SELECT 1 FROM jobs WHERE number = wanted)"
                 "  OR EXISTS (SELECT 1 FROM batches WHERE number = wanted))"
                 " FROM (SELECT number - ?2 AS wanted FROM (" MEMBERS " UNION SELECT ?1))",
                 sql_int(submission), sql_int(shift));
    if (!rows_next(&own) || row_int(&own, 1))
        return rows_check(&own, err);
    auto_rows struct rows taken = find_taken(merge, row_text(&own, 0));
    bool is_taken = rows_next(&taken);
    int r = rows_check(&taken, err);
    return r < 0 ? r : !is_taken;
}

/* Moves what is held under a number. A sealed value opens only under its own name. */
static int move_holdings(struct db *db, const char *kind, int64_t number, int64_t shift,
                         struct error *err)
{
    const struct holder from = holder_of(kind, number), to = holder_of(kind, number - shift);
    auto_buffer struct buffer clear = {0}, sealed = {0};
    int r = unseal_row(db, from.name, &clear, err);
    seal_bytes(&sealed, to.name, buffer_bytes(&clear));
    bool is_lost = r == -EKEYREJECTED;
    if (r >= 0 || is_lost)
        r = db_run(db, err,
                   "UPDATE sealed_values SET name = ?, value = coalesce(?, value) WHERE name = ?",
                   sql_text(to.name), is_lost ? sql_null() : sql_blob(buffer_bytes(&sealed)),
                   sql_text(from.name));
    return r < 0 ? r
                 : db_run(db, err, "UPDATE payloads SET holder = ? WHERE holder = ?",
                          sql_text(to.name), sql_text(from.name));
}

static int move_submission(struct db *db, int64_t submission, int64_t shift, struct error *err)
{
    static const char *const updates[] = {
        "UPDATE job_tags SET job = job - ?2 WHERE job IN (" MEMBERS ")",
        "UPDATE callbacks SET job = job - ?2 WHERE job IN (" MEMBERS ")",
        "UPDATE batches SET number = number - ?2 WHERE number = ?1",
        "UPDATE jobs SET id_number = coalesce(id_number, number), number = number - ?2,"
        " batch = batch - ?2 WHERE number IN (" MEMBERS ")",
    };
    int r = move_holdings(db, "batch", submission, shift, err);
    auto_rows struct rows members = db_query(db, MEMBERS, sql_int(submission));
    while (r >= 0 && rows_next(&members)) {
        r = move_holdings(db, "job", row_int(&members, 0), shift, err);
        if (r >= 0)
            r = move_holdings(db, "callback", row_int(&members, 0), shift, err);
    }
    if (r >= 0)
        r = rows_check(&members, err);
    for (size_t i = 0; i < COUNT_OF(updates) && r >= 0; i++)
        r = db_run(db, err, updates[i], sql_int(submission), sql_int(shift));
    return r;
}

/* Gives 0 if the number has gone with an earlier job of its batch. */
static int find_submission(const struct merge *merge, const struct rows *taken, int64_t *ret,
                           struct error *err)
{
    auto_rows struct rows own =
        db_query(merge->sqlite,
                 "SELECT coalesce(batch, number), iif(short_id = ?2, json_extract(summary, '$.id'),"
                 " NULL) FROM jobs WHERE number = ?1"
                 " UNION ALL SELECT number, NULL FROM batches WHERE number = ?1",
                 sql_int(row_int(taken, 0)), sql_text(row_text(taken, 1)));
    *ret = rows_next(&own) ? row_int(&own, 0) : 0;
    if (*ret && !row_is_null(&own, 1))
        return refuse(err, ERROR_CONFLICT, "the database already has the job %s",
                      row_text(&own, 1));
    return rows_check(&own, err);
}

static int give_way(const struct merge *merge, const struct rows *taken, struct error *err)
{
    int64_t submission = 0;
    int r = find_submission(merge, taken, &submission, err);
    if (r < 0 || !submission)
        return r;
    for (int64_t shift = 1; shift < MAX_SHIFT_US; shift += 1 + shift / 2) {
        r = is_free(merge, submission, shift, err);
        if (r != 0)
            return r < 0 ? r : move_submission(merge->sqlite, submission, shift, err);
    }
    return refuse(err, ERROR_CONFLICT, "no number is free for its job or batch %" PRId64,
                  submission);
}

/* Deals with the next few numbers above `*last`, and returns 0 if there were none. */
static int renumber_some(const struct merge *merge, int64_t *last, struct error *err)
{
    auto_rows struct rows own =
        db_query(merge->sqlite,
                 "SELECT json_group_array(number), max(number)"
                 " FROM (SELECT number FROM jobs WHERE number > ?1"
                 "  UNION SELECT number FROM batches WHERE number > ?1 ORDER BY 1 LIMIT ?2)",
                 sql_int(*last), sql_int(NUMBERS_PER_QUERY));
    if (!rows_next(&own) || row_is_null(&own, 1))
        return rows_check(&own, err);
    *last = row_int(&own, 1);
    auto_rows struct rows taken = find_taken(merge, row_text(&own, 0));
    int r = rows_check(&taken, err);
    while (r >= 0 && rows_next(&taken))
        r = give_way(merge, &taken, err);
    return r < 0 ? r : 1;
}

/* A client's repeat may have reached both hosts, and run on each. Both results are kept, but only
 * the database's keeps the Idempotency-Key. `release` takes the owner and the key. */
static int release_shared_keys(const struct merge *merge, const char *table, const char *release,
                               int64_t *count, struct error *err)
{
    auto_free char *list = xformat(
        "SELECT DISTINCT owner, idempotency_key FROM %s WHERE idempotency_key IS NOT NULL", table);
    auto_free char *find =
        xformat("SELECT 1 FROM %s WHERE owner = ? AND idempotency_key = ? LIMIT 1", table);
    auto_rows struct rows own = db_query(merge->sqlite, list);
    int r = 0;
    while (r >= 0 && rows_next(&own)) {
        auto_free char *owner = xstrdup(row_text(&own, 0));
        auto_free char *key = xstrdup(row_text(&own, 1));
        int64_t is_shared = 0;
        r = db_integer(merge->postgresql, &is_shared, err, find, sql_text(owner), sql_text(key));
        if (r >= 0 && is_shared)
            r = db_run(merge->sqlite, err, release, sql_text(owner), sql_text(key));
        *count += is_shared;
    }
    return r < 0 ? r : rows_check(&own, err);
}

int merge_jobs(const struct merge *merge, struct error *err)
{
    int64_t last = 0, count = 0;
    int r = 0;
    while ((r = renumber_some(merge, &last, err)) > 0)
        continue;
    if (r >= 0)
        r = release_shared_keys(merge, "jobs",
                                "UPDATE jobs SET idempotency_key = NULL, fingerprint = NULL"
                                " WHERE owner = ? AND idempotency_key = ?",
                                &count, err);
    if (r >= 0)
        r = release_shared_keys(merge, "keyed_results",
                                "DELETE FROM keyed_results WHERE owner = ? AND idempotency_key = ?",
                                &count, err);
    if (count)
        strings_add_owned(merge->notes, xformat("The database had %" PRId64 " of the same"
                                                " idempotency keys, and goes on answering them"
                                                " with its own results.",
                                                count));
    return r;
}
