#include "store/callbacks.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/strings.h"
#include "base/text.h"
#include "store/jobs_shared.h"
#include "store/notifications.h"
#include "store/seal.h"

const char *const callback_status_names[] = {"waiting", "pending", "delivered", "failed", NULL};

static struct holder callback_holder(int64_t job)
{
    return holder_of("callback", job);
}

int insert_callback(struct db *db, const struct job_row *row, struct error *err)
{
    struct holder holder = callback_holder(row->number);
    auto_buffer struct buffer sealed = {0};
    if (row->callback_secret)
        seal_bytes(&sealed, holder.name, bytes_of(row->callback_secret));
    int r = db_run(db, err,
                   "INSERT INTO callbacks (job, owner, url, status) VALUES (?, ?, ?, 'waiting')",
                   sql_int(row->number), sql_text(row->owner), sql_text(row->callback_url));
    return r < 0 ? r : save_sealed_value(db, holder, &sealed, err);
}

int make_callback_pending(struct db *db, const struct job_row *row, struct error *err)
{
    return db_run(db, err,
                  "UPDATE callbacks SET status = 'pending', due_at = ?"
                  " WHERE job = ? AND status = 'waiting'",
                  sql_int(row->updated_at), sql_int(row->number));
}

int remove_callback(struct db *db, int64_t job, struct error *err)
{
    int r = db_run(db, err, "DELETE FROM callbacks WHERE job = ?", sql_int(job));
    return r <= 0 ? r : delete_sealed_value(db, callback_holder(job), err);
}

int store_callback_read(int64_t job, struct stored_callback *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT url, error, status, attempts, due_at FROM callbacks WHERE job = ?",
                 sql_int(job));
    if (!rows_next(&rows)) {
        int r = rows_check(&rows, err);
        return r < 0 ? r : refuse(err, ERROR_NOT_FOUND, "the job did not ask for a callback");
    }
    int status = name_index(callback_status_names, row_text(&rows, 2));
    *ret = (struct stored_callback){
        .url = xstrdup(row_text(&rows, 0)),
        .error = row_is_null(&rows, 1) ? NULL : xstrdup(row_text(&rows, 1)),
        .progress = {status < 0 ? CALLBACK_FAILED : (enum callback_status)status, row_int(&rows, 3),
                     row_int(&rows, 4)},
    };
    return 0;
}

void stored_callback_free(struct stored_callback *callback)
{
    free(callback->url);
    free(callback->error);
}

int store_callback_read_secret(int64_t job, struct buffer *out, struct error *err)
{
    return read_sealed_value(callback_holder(job), out, err);
}

#define ALL_HAVE_REFUSED "refused_by @> ARRAY(SELECT lease FROM leases)"
#define IS_FREE_FOR(own) "(lease IS NULL OR lease = " own " OR lease_has_ended(lease))"

struct claim {
    int64_t job, lease, now;
    bool may_send;
};

/* Replicas claim the same callbacks in different orders, so one that waited could deadlock. */
static int write_claim(struct db *db, void *argument, struct error *err)
{
    const struct claim *claim = argument;
    int r = 0;
    if (!claim->may_send)
        r = db_run(db, err,
                   "UPDATE callbacks SET refused_by = refused_by || ?1 WHERE job = ("
                   " SELECT job FROM callbacks WHERE job = ?2 AND ?1 <> ALL (refused_by)"
                   " FOR UPDATE SKIP LOCKED)",
                   sql_int(claim->lease), sql_int(claim->job));
    if (r > 0)
        r = db_notify(db, CALLBACKS_TOPIC, "", err);
    if (r < 0)
        return r;
    return db_run(db, err,
                  "UPDATE callbacks SET lease = ?1 WHERE lease_is_held(?1) AND job = ("
                  " SELECT job FROM callbacks WHERE job = ?2 AND due_at <= ?3"
                  " AND (?4 = 1 OR " ALL_HAVE_REFUSED ")"
                  " AND " IS_FREE_FOR("?1") " FOR UPDATE SKIP LOCKED)",
                  sql_int(claim->lease), sql_int(claim->job), sql_int(claim->now),
                  sql_int(claim->may_send));
}

int store_callback_claim(int64_t job, int64_t lease, int64_t now, bool may_send, struct error *err)
{
    return db_write(write_claim, &(struct claim){job, lease, now, may_send}, err);
}

struct update {
    int64_t job, lease;
    struct callback_progress progress;
    const char *error;
};

static int write_update(struct db *db, void *argument, struct error *err)
{
    const struct update *update = argument;
    struct callback_progress progress = update->progress;
    int r = 1;
    if (update->lease)
        r = db_run(db, err,
                   "UPDATE callbacks SET lease = NULL, refused_by = '{}'"
                   " WHERE job = ? AND lease = ? AND lease_is_held(lease)",
                   sql_int(update->job), sql_int(update->lease));
    if (r <= 0)
        return r;
    r = db_run(db, err,
               "UPDATE callbacks SET status = ?, attempts = ?, due_at = nullif(?, 0), error = ?"
               " WHERE job = ?",
               sql_text(callback_status_names[progress.status]), sql_int(progress.attempts),
               sql_int(progress.due_at), sql_text(update->error), sql_int(update->job));
    if (r < 0 || progress.status == CALLBACK_PENDING)
        return r;
    return delete_sealed_value(db, callback_holder(update->job), err);
}

int store_callback_update(int64_t job, int64_t lease, struct callback_progress progress,
                          const char *error, struct error *err)
{
    return db_write(write_update, &(struct update){job, lease, progress, error}, err);
}

int store_callbacks_drop_lost_secrets(struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT job, attempts FROM callbacks WHERE status IN ('waiting', 'pending')");
    int r = 0;
    while (r >= 0 && rows_next(&rows)) {
        auto_buffer struct buffer secret = {0};
        r = store_callback_read_secret(row_int(&rows, 0), &secret, err);
        if (r == -EKEYREJECTED)
            r = store_callback_update(
                row_int(&rows, 0), 0,
                (struct callback_progress){CALLBACK_FAILED, row_int(&rows, 1)},
                "its secret was lost with the service's seal key", err);
    }
    return r < 0 ? r : rows_check(&rows, err);
}

/* This steps through the index from owner to owner, so its cost does not grow with a backlog. */
#define SELECT_PENDING(soonest_of_owner)                                                   \
    "WITH RECURSIVE owners (name) AS ("                                                    \
    " SELECT min(owner) FROM callbacks WHERE due_at IS NOT NULL UNION ALL"                 \
    " SELECT (SELECT min(owner) FROM callbacks WHERE due_at IS NOT NULL AND owner > name)" \
    " FROM owners WHERE name IS NOT NULL)"                                                 \
    " SELECT job, due_at FROM owners CROSS JOIN " soonest_of_owner " ORDER BY due_at LIMIT ?2"

static const char own_pending[] =
    SELECT_PENDING("callbacks WHERE job IN ("
                   " SELECT job FROM callbacks WHERE owner = name AND due_at IS NOT NULL"
                   " ORDER BY due_at LIMIT ?1)");
static const char shared_pending[] =
    SELECT_PENDING("LATERAL ("
                   " SELECT job, due_at FROM callbacks WHERE owner = name AND due_at IS NOT NULL"
                   " AND " IS_FREE_FOR("?3") " AND (?3 <> ALL (refused_by) OR " ALL_HAVE_REFUSED ")"
                                             " ORDER BY due_at LIMIT ?1) AS soonest");

int store_callbacks_pending(int64_t lease, int max_per_owner, struct due_callback *found, int max,
                            struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        store_is_shared()
            ? db_query(db, shared_pending, sql_int(max_per_owner), sql_int(max), sql_int(lease))
            : db_query(db, own_pending, sql_int(max_per_owner), sql_int(max));
    int count = 0;
    while (rows_next(&rows))
        found[count++] = (struct due_callback){row_int(&rows, 0), row_int(&rows, 1)};
    int r = rows_check(&rows, err);
    return r < 0 ? r : count;
}
