#include "store/queue.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/json.h"
#include "base/text.h"
#include "store/jobs_shared.h"
#include "store/notifications.h"

/* While the queue is at least this far from full, its places are counted only once a second. */
enum { AMPLE_PLACES = 5000, RECOUNT_MS = 1000 };

/* A write that waits for other submissions' turns takes this lock, since its group may have claimed
 * from one, and two such groups would deadlock. A claim waits for nothing, and needs none. */
#define TURNS_LOCK "turns"

static const char *const ending_names[] = {"interrupted", "cancelled", "after_failure", "refused",
                                           NULL};

static int notify_number(struct db *db, const char *topic, int64_t number, struct error *err)
{
    char detail[24];
    (void)snprintf(detail, sizeof detail, "%" PRId64, number);
    return db_notify(db, topic, detail, err);
}

/* Entering, starting and ending */

char *queue_lock_for(const struct job_row *first)
{
    const struct queue_change *change = first->queue_change;
    return change && change->max_running ? xformat("queue %s", first->owner) : NULL;
}

/* Counts the rows of a key that has a ceiling, under queue_lock_for(). */
static int count_for_ceiling(struct db *db, const struct job_row *row, const char *sql,
                             int64_t *ret, struct error *err)
{
    return db_integer(db, ret, err, sql, sql_text(row->owner), sql_int(row->number));
}

/* Returns 1 if the owner may take a place, by the rule of scheduler_check_room(). */
static int has_place(struct db *db, const char *owner, struct queue_bound bound, struct error *err)
{
    static _Atomic int64_t last_count, recount_at;
    if (last_count + bound.taken_here + AMPLE_PLACES < bound.places && now_us() < recount_at)
        return 1;
    int64_t total = 0;
    int r = db_integer(db, &total, err, "SELECT count(*) FROM turns");
    if (r < 0)
        return r;
    last_count = total;
    recount_at = deadline_in_ms(RECOUNT_MS);
    total += bound.taken_here;
    if (total < bound.places)
        return 1;
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT count(*) FILTER (WHERE owner = ?1),"
                 " count(DISTINCT owner) FILTER (WHERE owner <> ?1) FROM turns",
                 sql_text(owner));
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    int64_t own = row_int(&rows, 0) + bound.taken_here_by_owner;
    int64_t sharers = 1 + MAX(row_int(&rows, 1), own < total);
    return own * sharers < bound.places && (total < 2 * bound.places || !own);
}

int store_queue_has_place(const char *owner, struct queue_bound bound, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return has_place(db, owner, bound, err);
}

static int check_room(struct db *db, const struct job_row *first, struct error *err)
{
    struct queue_change *change = first->queue_change;
    int64_t unfinished = 0;
    int r = !change->max_running
                ? 0
                : count_for_ceiling(db, first,
                                    "SELECT count(DISTINCT submission) FROM queue"
                                    " WHERE owner = ? AND max_running > 0 AND job <> ?",
                                    &unfinished, err);
    if (r >= 0 && change->max_running && unfinished >= change->max_running)
        change->result = QUEUE_AT_CEILING;
    else if (r >= 0 && !change->lease && !(r = has_place(db, first->owner, change->bound, err)))
        change->result = QUEUE_FULL;
    return r;
}

static int insert_rows(struct db *db, const struct job_row *rows, size_t count, struct error *err)
{
    json_auto_t *jobs = json_array();
    for (size_t i = 0; i < count; i++) {
        const struct queue_change *own = rows[i].queue_change;
        (void)json_array_append_new(
            jobs, json_pack("{s:I, s:I, s:I, s:s?}", "job", (json_int_t)rows[i].number, "memory",
                            (json_int_t)own->memory, "descriptors", (json_int_t)own->descriptors,
                            "environment", own->environment));
    }
    const struct queue_change *change = rows->queue_change;
    return db_run(db, err,
                  "INSERT INTO queue (job, submission, owner, lease, may_move, is_started, is_bulk,"
                  " stop_on_failure, max_running, memory, descriptors, environment)"
                  " SELECT job, ?, ?, nullif(?, 0), ? = 1, ? = 1, ? = 1, ? = 1, ?,"
                  " memory, descriptors, environment FROM json_to_recordset(CAST(? AS json))"
                  " AS j (job bigint, memory bigint, descriptors bigint, environment text)",
                  sql_int(rows->batch ? rows->batch : rows->number), sql_text(rows->owner),
                  sql_int(change->lease), sql_int(change->may_move),
                  sql_int(change->step == QUEUE_ENTER_STARTED), sql_int(change->is_bulk),
                  sql_int(change->stop_on_failure), sql_int(change->max_running), sql_json(jobs));
}

static int enter(struct db *db, const struct job_row *rows, size_t count, struct error *err)
{
    struct queue_change *change = rows->queue_change;
    change->result = QUEUE_CHANGED;
    int r = check_room(db, rows, err);
    for (size_t i = 1; i < count; i++)
        rows[i].queue_change->result = change->result;
    if (r < 0 || change->result != QUEUE_CHANGED)
        return r;
    r = insert_rows(db, rows, count, err);
    if (r < 0 || change->lease)
        return r;
    r = db_run(db, err, "INSERT INTO turns (submission, owner, is_bulk) VALUES (?, ?, ? = 1)",
               sql_int(rows->number), sql_text(rows->owner), sql_int(change->is_bulk));
    return r < 0 ? r : db_notify(db, QUEUE_TOPIC, config.node, err);
}

/* A write that was reported as failed may have been committed, and its job ended since. */
static int fence_if_stored(struct db *db, const struct job_row *row, struct error *err)
{
    int64_t exists = 0;
    int r =
        db_integer(db, &exists, err, "SELECT 1 FROM jobs WHERE number = ?", sql_int(row->number));
    if (exists)
        row->queue_change->result = QUEUE_FENCED;
    return r;
}

static int enter_started(struct db *db, const struct job_row *row, struct error *err)
{
    int r = fence_if_stored(db, row, err);
    return r < 0 || row->queue_change->result != QUEUE_CHANGED ? r : insert_rows(db, row, 1, err);
}

/* `sql` takes the job and the lease, and returns `is_watched` and a flag of its own. This returns
 * that flag, having notified the watchers, or sets QUEUE_FENCED. */
static int change_if_held(struct db *db, const struct job_row *row, const char *sql,
                          struct error *err)
{
    bool is_watched = false, flag = false;
    {
        auto_rows struct rows rows =
            db_query(db, sql, sql_int(row->number), sql_int(row->queue_change->lease));
        if (!rows_next(&rows)) {
            row->queue_change->result = QUEUE_FENCED;
            return rows_check(&rows, err);
        }
        is_watched = row_int(&rows, 0);
        flag = row_int(&rows, 1);
    }
    int r = is_watched ? notify_number(db, JOB_TOPIC, row->number, err) : 0;
    return r < 0 ? r : flag;
}

#define IF_HELD " WHERE job = ?1 AND lease = ?2 AND lease_is_held(?2)"

static int start(struct db *db, const struct job_row *row, struct error *err)
{
    struct queue_change *change = row->queue_change;
    int64_t running = 0;
    int r = !change->max_running
                ? 0
                : count_for_ceiling(db, row,
                                    "SELECT count(*) FROM queue WHERE owner = ? AND max_running > 0"
                                    " AND is_started AND job <> ?",
                                    &running, err);
    if (r < 0)
        return r;
    if (change->max_running && running >= change->max_running) {
        change->result = QUEUE_AT_CEILING;
        return 0;
    }
    r = change_if_held(db, row,
                       "UPDATE queue SET is_started = true" IF_HELD " AND ending IS NULL"
                       " RETURNING is_watched, refused_by IS NOT NULL AND stranded_at IS NOT NULL",
                       err);
    if (r <= 0 || !row->batch)
        return r;
    /* What others had refused has found a replica, so the rest of its batch may wait afresh. */
    return db_run(db, err,
                  "UPDATE queue SET stranded_at = NULL"
                  " WHERE submission = ? AND stranded_at IS NOT NULL",
                  sql_int(row->batch));
}

static int end(struct db *db, const struct job_row *row, struct error *err)
{
    struct queue_change *change = row->queue_change;
    int r = change_if_held(
        db, row, "DELETE FROM queue" IF_HELD " RETURNING is_watched, stop_on_failure", err);
    if (r >= 0 && change->result == QUEUE_FENCED && row->request) {
        change->result = QUEUE_CHANGED; /* It may never have had a row. */
        return fence_if_stored(db, row, err);
    }
    if (r <= 0 || !change->fails_batch)
        return r;
    return db_run(db, err,
                  "UPDATE queue SET ending = 'after_failure'"
                  " WHERE submission = ? AND ending IS NULL AND NOT is_started",
                  sql_int(row->batch));
}

int queue_change_rows(struct db *db, const struct job_row *rows, size_t count, struct error *err)
{
    if (count && rows->queue_change && rows->queue_change->step == QUEUE_ENTER)
        return enter(db, rows, count, err);
    int r = 0;
    for (size_t i = 0; i < count && r >= 0; i++) {
        struct queue_change *change = rows[i].queue_change;
        if (!change)
            continue;
        change->result = QUEUE_CHANGED;
        r = change->step == QUEUE_ENTER_STARTED ? enter_started(db, &rows[i], err)
            : change->step == QUEUE_START       ? start(db, &rows[i], err)
                                                : end(db, &rows[i], err);
    }
    return r;
}

int store_queue_adopt(struct db *db, struct error *err)
{
    /* A summary may hold \u0000, which PostgreSQL's JSON functions refuse. Any other escape serves,
     * since no user's text is read here. */
    int r = db_run(
        db, err,
        "WITH adopted AS (INSERT INTO queue (job, submission, owner, may_move, is_started, ending, "
        "is_bulk,"
        " stop_on_failure, max_running, memory, descriptors, environment)"
        " SELECT number, coalesce(batch, number), owner, session_id IS NULL, status = 'running',"
        " CASE WHEN status = 'running' OR session_id IS NOT NULL THEN 'interrupted'"
        " WHEN (terms ->> 'stop_on_failure')::boolean AND EXISTS (SELECT FROM jobs e"
        "  WHERE e.batch = j.batch AND e.status NOT IN ('queued', 'running', 'cancelled')"
        "  AND (e.status <> 'succeeded' OR EXISTS (SELECT FROM job_tags"
        "  WHERE tag = ? AND job = e.number))) THEN 'after_failure' END,"
        " coalesce((terms ->> 'paced')::boolean, false),"
        " coalesce((terms ->> 'stop_on_failure')::boolean, false),"
        " coalesce((terms ->> 'max_running')::bigint, 0),"
        " coalesce((summary #>> '{limits,memory_mb}')::bigint, 0) << 20, ?,"
        " summary ->> 'environment'"
        " FROM (SELECT jobs.number, batch, owner, status, session_id,"
        " replace(summary, '\\u0000', '\\u0020')::json AS summary,"
        " coalesce(batches.terms, jobs.terms)::json AS terms"
        " FROM jobs LEFT JOIN batches ON batches.number = batch WHERE " SQL_UNFINISHED
        " AND NOT EXISTS (SELECT FROM queue WHERE job = jobs.number)) j"
        " ORDER BY number RETURNING *)"
        " INSERT INTO turns (submission, owner, is_bulk, turn)"
        " SELECT DISTINCT submission, owner, is_bulk, 0 FROM adopted WHERE ending IS NULL",
        sql_int(passed_tag(false)), sql_int(DESCRIPTORS_OF_RUN));
    return r < 0 ? r : db_notify(db, QUEUE_TOPIC, "", err);
}

/* Claiming and releasing */

int store_queue_survey(int64_t lease, const json_t *unready, int64_t max_count, struct buffer *out,
                       struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query(db, "SELECT * FROM queue_survey(?, CAST(? AS jsonb), ?)",
                                          sql_int(lease), sql_json(unready), sql_int(max_count));
    while (rows_next(&rows)) {
        struct queue_offer offer = {.is_bulk = row_int(&rows, 1),
                                    .memory = row_int(&rows, 2),
                                    .descriptors = row_int(&rows, 3),
                                    .count = row_int(&rows, 4),
                                    .is_fallback = row_int(&rows, 5)};
        (void)snprintf(offer.owner, sizeof offer.owner, "%s", row_text(&rows, 0));
        buffer_add(out, &offer, sizeof offer);
    }
    return rows_check(&rows, err);
}

struct claiming {
    int64_t lease;
    const json_t *unready;
    const struct queue_offer *offer;
    int64_t number;
    json_t *verdict;
};

static int claim(struct db *db, void *argument, struct error *err)
{
    struct claiming *claiming = argument;
    const struct queue_offer *offer = claiming->offer;
    auto_rows struct rows rows =
        db_query(db, "SELECT job, verdict FROM queue_claim(?, CAST(? AS jsonb), ?, ? = 1, ?, ?)",
                 sql_int(claiming->lease), sql_json(claiming->unready), sql_text(offer->owner),
                 sql_int(offer->is_bulk), sql_int(offer->memory), sql_int(offer->descriptors));
    json_decref(TAKE(claiming->verdict));
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    claiming->number = row_int(&rows, 0);
    claiming->verdict = row_json(&rows, 1);
    return 1;
}

int store_queue_claim(int64_t lease, const json_t *unready, const struct queue_offer *offer,
                      int64_t *ret_number, json_t **ret_verdict, struct error *err)
{
    struct claiming claiming = {lease, unready, offer};
    int r = db_write(claim, &claiming, err);
    if (r > 0) {
        *ret_number = claiming.number;
        *ret_verdict = TAKE(claiming.verdict);
    }
    json_decref(claiming.verdict);
    return r;
}

struct releasing {
    const struct queue_release *jobs;
    size_t count;
};

static int release_one(struct db *db, const struct queue_release *job, struct error *err)
{
    json_auto_t *refusal = json_of_text(job->refusal); /* This mends a character that was cut. */
    int r = !job->verdict && !job->refusal
                ? 0
                : db_run(db, err,
                         "UPDATE queue SET verdict = coalesce(?3, verdict),"
                         " refusal = coalesce(?4, refusal), refused_by = CASE WHEN ?4 IS NULL"
                         " THEN refused_by ELSE array_append(refused_by, ?2) END,"
                         " ending = coalesce(ending, CASE WHEN ?5 = 1 THEN 'refused' END)"
                         " WHERE job = ?1 AND lease = ?2",
                         sql_int(job->number), sql_int(job->lease), sql_json(job->verdict),
                         sql_text(json_string_value(refusal)), sql_int(job->is_final));
    return r < 0 ? r
                 : db_run(db, err, "SELECT queue_release(?, ARRAY[?])", sql_int(job->lease),
                          sql_int(job->number));
}

static int release(struct db *db, void *argument, struct error *err)
{
    const struct releasing *releasing = argument;
    int r = 0;
    for (size_t i = 0; i < releasing->count && r >= 0; i++)
        r = release_one(db, &releasing->jobs[i], err);
    return r < 0 ? r : db_notify(db, QUEUE_TOPIC, "", err);
}

int store_queue_release(const struct queue_release *jobs, size_t count, struct error *err)
{
    return db_write_locked(TURNS_LOCK, release, &(struct releasing){jobs, count}, err);
}

static int release_ended_leases(struct db *db, __attribute__((unused)) void *nothing,
                                struct error *err)
{
    int64_t count = 0;
    int r = db_integer(db, &count, err,
                       "WITH held AS MATERIALIZED (SELECT lease, array_agg(job) AS numbers"
                       " FROM queue WHERE lease IS NOT NULL GROUP BY lease)"
                       " SELECT sum(queue_release(lease, numbers)) FROM held"
                       " WHERE lease_has_ended(lease)");
    if (r >= 0 && count)
        r = db_notify(db, QUEUE_TOPIC, "", err);
    return r < 0 ? r : (int)count;
}

int store_queue_release_ended_leases(struct error *err)
{
    return db_write_locked(TURNS_LOCK, release_ended_leases, NULL, err);
}

/* Ending jobs that no replica runs */

/* The row may be another replica's, so this commits by itself, as store_queue_watch() does. */
int store_queue_cancel(int64_t number, struct error *err)
{
    auto_reader struct db *db = db_reader();
    int64_t lease = 0;
    int r = db_integer(db, &lease, err,
                       "UPDATE queue SET ending = coalesce(ending, 'cancelled') WHERE job = ?"
                       " RETURNING lease",
                       sql_int(number));
    return r < 0 || !lease ? r : notify_number(db, CANCEL_TOPIC, lease, err);
}

#define REFUSED_BY_ALL                                             \
    " refused_by IS NOT NULL AND lease IS NULL AND ending IS NULL" \
    " AND refused_by @> ARRAY(SELECT lease FROM leases)"

/* The jobs of a batch are refused one by one, but they all wait from the first refusal on. */
static int mark_stranded(struct db *db, void *patience_ms, struct error *err)
{
    int r = db_run(db, err,
                   "UPDATE queue SET stranded_at = clock_us() WHERE stranded_at IS NULL"
                   " AND submission IN (SELECT submission FROM queue"
                   " WHERE stranded_at IS NULL AND" REFUSED_BY_ALL ")");
    if (r < 0)
        return r;
    return db_run(db, err,
                  "UPDATE queue SET ending = 'refused' WHERE" REFUSED_BY_ALL
                  " AND stranded_at < clock_us() - ? * 1000",
                  sql_int(*(int64_t *)patience_ms));
}

int store_queue_mark_stranded(int64_t patience_ms, struct error *err)
{
    return db_write_locked(TURNS_LOCK, mark_stranded, &patience_ms, err);
}

struct endings {
    int64_t lease;
    struct job_to_end *found;
    size_t count, max;
};

static void forget_endings(struct endings *endings)
{
    while (endings->count)
        free(endings->found[--endings->count].refusal);
}

static int claim_endings(struct db *db, void *argument, struct error *err)
{
    struct endings *endings = argument;
    forget_endings(endings);
    auto_rows struct rows rows =
        db_query(db, "SELECT job, ending, refusal FROM queue_claim_endings(?, ?)",
                 sql_int(endings->lease), sql_int((int64_t)endings->max));
    while (rows_next(&rows)) {
        int ending = name_index(ending_names, row_text(&rows, 1));
        endings->found[endings->count++] = (struct job_to_end){
            row_int(&rows, 0), ending < 0 ? ENDING_INTERRUPTED : (enum queue_ending)ending,
            row_is_null(&rows, 2) ? NULL : xstrdup(row_text(&rows, 2))};
    }
    return rows_check(&rows, err);
}

int store_queue_claim_endings(int64_t lease, struct job_to_end *found, size_t max,
                              struct error *err)
{
    struct endings endings = {lease, found, .max = max};
    int r = db_write_locked(TURNS_LOCK, claim_endings, &endings, err);
    if (r < 0)
        forget_endings(&endings);
    return r < 0 ? r : (int)endings.count;
}

/* Reading */

int store_queue_state(struct queue_state *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT clock_us(),"
                     " EXISTS (SELECT FROM queue WHERE ending IS NOT NULL AND lease IS NULL),"
                     " EXISTS (SELECT FROM queue WHERE refused_by IS NOT NULL AND lease IS NULL)");
    if (rows_next(&rows))
        *ret = (struct queue_state){row_int(&rows, 0), row_int(&rows, 1), row_int(&rows, 2)};
    return rows_check(&rows, err);
}

int store_queue_held(int64_t lease, bool only_cancelled, struct buffer *out, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db, "SELECT job FROM queue WHERE lease = ? AND (? = 0 OR ending = 'cancelled')",
                 sql_int(lease), sql_int(only_cancelled));
    while (rows_next(&rows))
        buffer_add(out, &(int64_t){row_int(&rows, 0)}, sizeof(int64_t));
    return rows_check(&rows, err);
}

int store_queue_find_runner(int64_t number, int64_t *ret_lease, struct error *err)
{
    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows =
        db_query(db,
                 "SELECT coalesce((SELECT lease FROM queue WHERE job = number AND is_started), 0)"
                 " FROM jobs WHERE number = ?1 OR id_number = ?1 ORDER BY 1 DESC",
                 sql_int(number));
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    *ret_lease = row_int(&rows, 0);
    return 1;
}

/* This commits by itself. In a group, two replicas that each watched a job of the other's and then
 * wrote their own would deadlock. It waits for no lock and no disk, so as to free the reader. */
int store_queue_watch(int64_t number, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_run(db, err,
                  "UPDATE queue SET is_watched = true"
                  " WHERE job = (SELECT job FROM queue WHERE job = ? FOR UPDATE SKIP LOCKED)"
                  " AND set_config('synchronous_commit', 'off', true) = 'off'",
                  sql_int(number));
}

int store_queue_count_claimable(int64_t *ret, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_integer(db, ret, err,
                      "WITH submissions AS (SELECT owner, max_running, count(lease) AS held,"
                      "  least(count(*) FILTER (WHERE lease IS NULL AND ending IS NULL),"
                      "  CASE WHEN stop_on_failure THEN (count(lease) = 0)::int END) AS ready"
                      "  FROM queue GROUP BY owner, max_running, submission, stop_on_failure),"
                      " owners AS (SELECT least(sum(ready), CASE WHEN max_running > 0"
                      "  THEN greatest(max_running - sum(held), 0) END) AS ready"
                      "  FROM submissions GROUP BY owner, max_running)"
                      " SELECT sum(ready)::bigint FROM owners");
}

int store_queue_count_others(int64_t lease, const char *owner, bool is_started, int64_t *ret,
                             struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_integer(db, ret, err,
                      "SELECT count(*) FROM queue WHERE lease IS DISTINCT FROM ?1"
                      " AND (?2 IS NULL OR owner = ?2) AND is_started = (?3 = 1)",
                      sql_int(lease), sql_text(owner), sql_int(is_started));
}

/* Languages */

#define LOWERED(parameter) "ARRAY(SELECT lower(json_object_keys(CAST(" parameter " AS json))))"

static int save_languages(struct db *db, void *names, struct error *err)
{
    int r =
        db_run(db, err, "DELETE FROM node_languages WHERE node NOT IN (SELECT name FROM nodes)");
    if (r < 0)
        return r;
    return db_run(db, err,
                  "INSERT INTO node_languages (node, names) VALUES (?, " LOWERED(
                      "?") ")"
                           " ON CONFLICT (node) DO UPDATE SET names = excluded.names",
                  sql_text(config.node), sql_json(names));
}

int store_queue_save_languages(json_t *names, struct error *err)
{
    return db_write(save_languages, names, err);
}

int store_queue_find_by_languages(const json_t *names, int64_t *ret_lease, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_integer(db, ret_lease, err,
                      "SELECT lease FROM node_languages JOIN nodes ON name = node"
                      " JOIN leases USING (lease) WHERE node <> ? AND is_draining = 0"
                      " AND names @> " LOWERED("?") " ORDER BY running, random() LIMIT 1",
                      sql_text(config.node), sql_json(names));
}

int store_queue_find_more_languages(int64_t *ret_lease, struct error *err)
{
    auto_reader struct db *db = db_reader();
    return db_integer(db, ret_lease, err,
                      "SELECT lease FROM node_languages own, node_languages other"
                      " JOIN nodes ON name = node JOIN leases USING (lease)"
                      " WHERE own.node = ? AND is_draining = 0"
                      " AND other.names @> own.names AND NOT own.names @> other.names"
                      " ORDER BY cardinality(other.names) DESC, name LIMIT 1",
                      sql_text(config.node));
}
