#include "store/job_samples.h"

#include "store/database.h"

/* Between steps the connection is free for others, and PostgreSQL sends no more than this at once.
 */
enum { ROWS_PER_STEP = 20000 };

/* The index is in the order of numbers. A job's number is taken just before its time of creation,
 * so it is never far below that. It can be far above, after the clock has been set back. */
enum { MAX_NUMBER_LAG_US = 10 * 60 * 1000 * 1000 };

/* Returns how many jobs it visited, and moves `*after` past them. */
static int visit_step(const struct sample_filter *filter, int64_t *after, sample_visitor *visit,
                      void *context, struct error *err)
{
    auto_reader struct db *db = db_reader();
    /* A job whose summary was damaged before an upgrade has no `created_at`. */
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT number, coalesce(created_at, number), wall_us, owner, verdict FROM jobs"
                 " WHERE status = ? AND number > ? AND owner = coalesce(?, owner)"
                 " AND coalesce(created_at, number) BETWEEN ? AND ? ORDER BY number LIMIT ?",
                 sql_text(filter->status), sql_int(*after), sql_text(filter->owner),
                 sql_int(filter->since), sql_int(filter->until - 1), sql_int(ROWS_PER_STEP));
    int count = 0;
    for (; rows_next(&rows); count++) {
        *after = row_int(&rows, 0);
        visit(context, &(struct job_sample){*after, row_int(&rows, 1), row_int(&rows, 2),
                                            row_text(&rows, 3), row_text(&rows, 4)});
    }
    int r = rows_check(&rows, err);
    return r < 0 ? r : count;
}

int store_jobs_sample(const struct sample_filter *filter, sample_visitor *visit, void *context,
                      struct error *err)
{
    int64_t after = filter->since - MAX_NUMBER_LAG_US;
    int r;
    do
        r = visit_step(filter, &after, visit, context, err);
    while (r == ROWS_PER_STEP);
    return r < 0 ? r : 0;
}
