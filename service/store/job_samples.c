#include "store/job_samples.h"

#include "store/database.h"

/* Between steps the connection is free for others, and PostgreSQL sends no more than this at once.
 */
enum { ROWS_PER_STEP = 20000 };

/* The index is in the order of numbers. A job's number is taken just before its time of creation,
 * so it is never far below that. It can be far above, after the clock has been set back. */
enum { MAX_NUMBER_LAG_US = 10 * 60 * 1000 * 1000 };

/* Gives the number at which the step that begins `after` ends, or 0 if no job is left. The filters
 * are left out and the limit is hidden in a subquery, because PostgreSQL would otherwise sort all
 * the remaining rows at each step whenever its statistics are out of date. */
static int find_end_of_step(const char *status, int64_t after, int64_t *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_integer(db, ret, err,
                      "SELECT max(number) FROM (SELECT number FROM jobs"
                      " WHERE status = ? AND number > ? ORDER BY number LIMIT (SELECT ?)) AS step",
                      sql_text(status), sql_int(after), sql_int(ROWS_PER_STEP));
}

static int visit_step(const struct sample_filter *filter, int64_t after, int64_t last,
                      sample_visitor *visit, void *context, struct error *err)
{
    auto_reader struct db *db = db_reader();
    /* A job whose summary was damaged before an upgrade has no `created_at`. */
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT number, coalesce(created_at, number), wall_us, owner, verdict FROM jobs"
                 " WHERE status = ? AND number > ? AND number <= ? AND owner = coalesce(?, owner)"
                 " AND coalesce(created_at, number) BETWEEN ? AND ?",
                 sql_text(filter->status), sql_int(after), sql_int(last), sql_text(filter->owner),
                 sql_int(filter->since), sql_int(filter->until - 1));
    while (rows_next(&rows))
        visit(context, &(struct job_sample){row_int(&rows, 0), row_int(&rows, 1), row_int(&rows, 2),
                                            row_text(&rows, 3), row_text(&rows, 4)});
    return rows_check(&rows, err);
}

int store_jobs_sample(const struct sample_filter *filter, sample_visitor *visit, void *context,
                      struct error *err)
{
    for (int64_t after = filter->since - MAX_NUMBER_LAG_US, last = 0;; after = last) {
        int r = find_end_of_step(filter->status, after, &last, err);
        if (r < 0 || !last)
            return r;
        r = visit_step(filter, after, last, visit, context, err);
        if (r < 0)
            return r;
    }
}
