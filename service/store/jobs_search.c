/* Searching jobs. SQLite would use one index and test the other conditions row by row, which costs
 * as much as the table is long when it picks the wrong one. Here each condition has an index of its
 * own, and they take turns to skip to the newest job that they accept, until all name the same.
 * That would cost PostgreSQL a round trip for each turn, and its planner has statistics, so it gets
 * one statement. */
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "store/jobs_shared.h"

enum { MAX_JOINS = 6, TAG_DIGITS = 15, MAX_ALTERNATIVES = 16, PLAIN_CONDITIONS = 7 };

/* No job has this many entries of metadata, and a statement could not take many more values. */
enum { MAX_TAGS = 100 };

struct test {
    const char
        *newest;       /* For SQLite: the greatest job number up to ?1 that matches the value ?2. */
    const char *where; /* For PostgreSQL: a test of a row, with a ? for the value. */
};

#define NEWEST_BY(index, test) \
    "SELECT max(number) FROM jobs INDEXED BY " index " WHERE number <= ?1 AND " test
static const struct test by_owner = {NEWEST_BY("jobs_by_owner", "owner = ?2 AND owner <> ''"),
                                     "owner = ? AND owner <> ''"};
static const struct test by_status = {NEWEST_BY("jobs_by_status", "status = ?2"), "status = ?"};
static const struct test by_sha256 = {NEWEST_BY("jobs_by_sha256", "sha256 = ?2"), "sha256 = ?"};
static const struct test by_session = {NEWEST_BY("jobs_by_session", "session_id = ?2"),
                                       "session_id = ?"};
/* No index begins with the short id. The "+ 0" makes the database read through jobs_by_status,
 * which holds it, and not through the far larger table. */
static const struct test by_short_id = {
    "SELECT max(number + 0) FROM jobs WHERE number + 0 <= ?1 AND short_id = ?2",
    "number = ANY (ARRAY(SELECT number FROM jobs WHERE short_id = ?))"};
#define NEWEST_WITH_TAG "SELECT max(job) FROM job_tags WHERE job <= ?1 AND tag = ?2"
static const struct test by_tag = {NEWEST_WITH_TAG,
                                   "number IN (SELECT job FROM job_tags WHERE tag = ?)"};
/* PostgreSQL would take seconds to plan dozens of joins, so it tests further tags row by row. */
static const struct test by_further_tag = {
    NEWEST_WITH_TAG, "(SELECT true FROM job_tags WHERE tag = ? AND job = number)"};
static const struct test by_having_ended = {
    "SELECT number FROM jobs WHERE number <= ?1 AND ?2 AND NOT " SQL_UNFINISHED
    " ORDER BY number DESC LIMIT 1"};
static const struct test by_update = {
    "SELECT coalesce((SELECT number FROM jobs WHERE number <= ?1 AND number > ?2 - 250000"
    " AND updated_at > ?2 ORDER BY number DESC LIMIT 1),"
    " (" NEWEST_BY("slow_jobs_by_update", "updated_at > number + 250000 AND updated_at > ?2") "))",
    "updated_at > ? AND number >= least(? - 250000, (SELECT min(number + 0) FROM jobs"
    " WHERE updated_at > number + 250000 AND updated_at > ?))"};

/* A job meets a condition if it matches any one of its values. */
struct condition {
    const struct test *test;
    struct sql_value values[MAX_ALTERNATIVES];
    size_t count;
};

static struct bytes text_of(const json_t *value, struct buffer *scratch)
{
    if (json_is_string(value))
        return json_bytes(value);
    json_add_to(scratch, value, 0);
    return buffer_bytes(scratch);
}

int64_t metadata_tag(const char *key, const json_t *value)
{
    auto_buffer struct buffer scratch = {0};
    struct fingerprint fingerprint;
    char hex[SHA256_HEX_SIZE];
    fingerprint_begin(&fingerprint);
    fingerprint_add(&fingerprint, bytes_of(key));
    fingerprint_add(&fingerprint, text_of(value, &scratch));
    fingerprint_end(&fingerprint, hex);
    hex[TAG_DIGITS] = '\0';
    return strtoll(hex, NULL, 16);
}

int64_t passed_tag(bool passed)
{
    return metadata_tag("", json_boolean(passed)); /* No entry of metadata has an empty key. */
}

bool metadata_matches(const json_t *metadata, json_t *wanted)
{
    const char *key;
    json_t *value;
    json_object_foreach(wanted, key, value)
    {
        auto_buffer struct buffer left = {0};
        auto_buffer struct buffer right = {0};
        const json_t *present = json_object_get(metadata, key);
        if (!present || !bytes_equal(text_of(present, &left), text_of(value, &right)))
            return false;
    }
    return true;
}

static struct condition on_status(const char *const *statuses)
{
    if (!statuses)
        return (struct condition){&by_having_ended, {sql_int(true)}, 1};
    struct condition condition = {&by_status};
    for (; *statuses && condition.count < MAX_ALTERNATIVES; statuses++)
        condition.values[condition.count++] = sql_text(*statuses);
    return condition;
}

static size_t list_conditions(const struct job_search *search, struct condition *conditions)
{
    size_t count = 0;
    const struct {
        const struct test *test;
        const char *wanted;
    } texts[] = {
        {&by_short_id, search->short_id},
        {&by_session, search->session_id},
        {&by_sha256, search->sha256},
        {&by_owner, search->owner},
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i].wanted)
            conditions[count++] = (struct condition){texts[i].test, {sql_text(texts[i].wanted)}, 1};
    const char *key;
    json_t *value;
    json_object_foreach(search->metadata, key, value)
    {
        const struct test *test = count < MAX_JOINS ? &by_tag : &by_further_tag;
        conditions[count++] = (struct condition){test, {sql_int(metadata_tag(key, value))}, 1};
    }
    if (search->passed)
        conditions[count++] =
            (struct condition){&by_tag, {sql_int(passed_tag(json_is_true(search->passed)))}, 1};
    if (search->updated_after)
        conditions[count++] = (struct condition){&by_update, {sql_int(search->updated_after)}, 1};
    if (search->statuses || !store_is_shared())
        conditions[count++] = on_status(search->statuses);
    return count;
}

/* Lowers `*number` to the newest job that meets the condition, or to 0. */
static int skip_to_match(struct db *db, const struct condition *condition, int64_t *number,
                         struct error *err)
{
    int64_t newest = 0;
    for (size_t i = 0; i < condition->count && newest < *number; i++) {
        int64_t found = 0;
        int r = db_integer(db, &found, err, condition->test->newest, sql_int(*number),
                           condition->values[i]);
        if (r < 0)
            return r;
        newest = MAX(newest, found);
    }
    *number = newest;
    return 0;
}

static int skip_to_common_match(struct db *db, const struct condition *conditions, size_t count,
                                int64_t *number, struct error *err)
{
    for (size_t i = 0, agreed = 0; *number > 0 && agreed < count; i = (i + 1) % count) {
        int64_t proposed = *number;
        int r = skip_to_match(db, &conditions[i], number, err);
        if (r < 0)
            return r;
        agreed = *number == proposed ? agreed + 1 : 1;
    }
    return 0;
}

/* Appends the owner and the text of a row that starts with "summary, owner", each with a NUL. */
static void add_summary(struct buffer *out, const struct rows *rows)
{
    struct bytes text = row_bytes(rows, 0);
    const char *owner = row_text(rows, 1);
    buffer_add(out, owner, strlen(owner) + 1);
    buffer_add(out, text.data, text.size);
    buffer_add(out, "", 1);
}

static int copy_summary(struct db *db, int64_t number, struct buffer *out, struct error *err)
{
    auto_rows struct rows rows =
        db_query(db, "SELECT summary, owner FROM jobs WHERE number = ?", sql_int(number));
    if (!rows_next(&rows))
        return rows_check(&rows, err);
    add_summary(out, &rows);
    return 1;
}

static int find_by_turns(const struct job_search *search, struct listed_job *found, size_t max,
                         struct buffer *summaries, struct error *err)
{
    auto_free struct condition *conditions =
        xcalloc(PLAIN_CONDITIONS + json_object_size(search->metadata), sizeof *conditions);
    size_t condition_count = list_conditions(search, conditions);

    auto_reader struct db *db = db_reader();
    /* While this is open, all the statements below see one snapshot. */
    auto_rows struct rows snapshot = db_query(db, "SELECT 1 FROM jobs LIMIT 1");
    (void)rows_next(&snapshot);

    size_t count = 0;
    int r = rows_check(&snapshot, err);
    for (int64_t number = search->before; r >= 0 && count < max && number > 0;) {
        number--;
        r = skip_to_common_match(db, conditions, condition_count, &number, err);
        if (r >= 0 && number > 0 && summaries->size >= PAGE_FULL_BYTES) {
            found[count++] = (struct listed_job){number, .is_past_page = true};
            break;
        }
        if (r >= 0 && number > 0)
            r = copy_summary(db, number, summaries, err);
        if (r > 0)
            found[count++] = (struct listed_job){number};
    }
    return r < 0 ? r : (int)count;
}

static void add_condition(struct buffer *sql, struct buffer *values,
                          const struct condition *condition)
{
    buffer_add_text(sql, condition->count ? " AND (" : " AND (false");
    for (size_t i = 0; i < condition->count; i++) {
        buffer_format(sql, "%s%s", i ? " OR " : "", condition->test->where);
        for (const char *mark = condition->test->where; (mark = strchr(mark, '?')); mark++)
            buffer_add(values, &condition->values[i], sizeof(struct sql_value));
    }
    buffer_add_text(sql, ")");
}

/* The server leaves out the summaries that a full page has no room for. */
static int find_by_statement(const struct job_search *search, struct listed_job *found, size_t max,
                             struct buffer *summaries, struct error *err)
{
    auto_free struct condition *conditions =
        xcalloc(PLAIN_CONDITIONS + json_object_size(search->metadata), sizeof *conditions);
    size_t condition_count = list_conditions(search, conditions);
    const struct sql_value bounds[] = {sql_int(PAGE_FULL_BYTES), sql_int(search->before)};
    auto_buffer struct buffer sql = {0}, values = {0};
    buffer_add(&values, bounds, sizeof bounds);
    buffer_add_text(&sql, SQL_PLAN_EACH_TIME
                    "SELECT CASE WHEN sum(octet_length(summary)) OVER (ORDER BY number DESC)"
                    " - octet_length(summary) < ?1 THEN summary END, owner, number"
                    " FROM (SELECT summary, owner, number FROM jobs WHERE number < ?2");
    for (size_t i = 0; i < condition_count; i++)
        add_condition(&sql, &values, &conditions[i]);
    buffer_format(&sql, " ORDER BY number DESC LIMIT %zu) AS page ORDER BY number DESC", max);

    auto_reader struct db *db = db_reader();
    auto_rows struct rows rows = db_query_values(
        db, sql.data,
        (struct sql_values){(void *)values.data, values.size / sizeof(struct sql_value)});
    int count = 0;
    while (rows_next(&rows)) {
        found[count++] =
            (struct listed_job){row_int(&rows, 2), .is_past_page = row_is_null(&rows, 0)};
        if (row_is_null(&rows, 0))
            break;
        add_summary(summaries, &rows);
    }
    int r = rows_check(&rows, err);
    return r < 0 ? r : count;
}

int store_jobs_search(const struct job_search *search, struct listed_job *found, size_t max,
                      struct error *err)
{
    if (json_object_size(search->metadata) > MAX_TAGS)
        return 0;
    auto_buffer struct buffer summaries = {0};
    int count = (store_is_shared() ? find_by_statement : find_by_turns)(search, found, max,
                                                                        &summaries, err);
    /* Parsing is most of the work, so it waits until the connection is free for others. */
    const char *text = buffer_bytes(&summaries).data;
    for (int i = 0; i < count && !found[i].is_past_page; i++, text += strlen(text) + 1) {
        const char *owner = text;
        text += strlen(owner) + 1;
        found[i].summary = with_owner(json_loads(text, JSON_ALLOW_NUL, NULL), owner);
    }
    return count;
}

int job_search_continue(struct job_search *search, const struct page *page, struct error *err)
{
    return page_before(page, &search->before, err);
}

/* Of two sightings of a job, this is higher for the one to show. */
static int authority(const struct listed_job *job)
{
    return json_member(job->summary, "finished_at") ? 2 : job->is_live;
}

static int newest_first(const void *left, const void *right)
{
    const struct listed_job *a = left, *b = right;
    return a->number == b->number ? authority(b) - authority(a) : a->number < b->number ? 1 : -1;
}

json_t *page_of_jobs(struct listed_job *found, size_t count, int limit)
{
    qsort(found, count, sizeof *found, newest_first);
    json_t *items = json_array();
    int64_t last = 0;
    for (size_t i = 0; i < count; i++) {
        if (found[i].number == last && !found[i].is_past_page)
            continue;
        if (found[i].is_past_page || limit-- == 0)
            return json_pack("{s:o, s:o}", "items", items, "next", page_cursor(last));
        last = found[i].number;
        if (found[i].summary)
            (void)json_array_append(items, found[i].summary);
    }
    return json_pack("{s:o, s:n}", "items", items, "next");
}
