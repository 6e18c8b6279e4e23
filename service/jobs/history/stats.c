/* Jobs move on while they are being counted. So the unfinished ones are noted first, in the order
 * of a job's life, and then the ended ones are read. A job that is seen twice counts as what it was
 * last, and none can be missed. */
#include "jobs/history/stats.h"

#include <sys/param.h>

#include "analysis/findings.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "jobs/job.h"
#include "store/job_samples.h"

enum { ACTION_COUNT = ACTION_BLOCK + 1 };

struct counts {
    int64_t by_status[STATUS_COUNT], by_action[ACTION_COUNT];
    struct buffer run_times; /* Each is an int64_t, in microseconds. */
};

struct unfinished_job {
    int64_t number, created_at;
    enum status status;
    bool has_moved_on; /* It was seen again, and counts there. */
    char owner[OWNER_SIZE];
};

struct tally {
    const struct caller *caller;
    struct stats_span span;
    enum status status;       /* The stored jobs that are being read have this. */
    struct buffer unfinished; /* Each is a struct unfinished_job. */
    struct counts all, *buckets;
    int64_t at_present[STATUS_COUNT]; /* These count unfinished jobs of any age. */
    json_t *by_owner;
};

static void add_to(struct counts *counts, enum status status, int action, int64_t wall_us)
{
    counts->by_status[status]++;
    if (action >= 0)
        counts->by_action[action]++;
    if (wall_us)
        buffer_add(&counts->run_times, &wall_us, sizeof wall_us);
}

static void count_job(struct tally *tally, enum status status, const struct job_sample *job)
{
    struct stats_span span = tally->span;
    if (job->created_at < span.since || job->created_at >= span.until)
        return;
    int action = job->verdict ? name_index(action_names, job->verdict) : -1;
    add_to(&tally->all, status, action, job->wall_us);
    add_to(&tally->buckets[(job->created_at - span.since) / span.bucket_us], status, action,
           job->wall_us);
    json_t *of_owner = json_object_get(tally->by_owner, job->owner);
    if (of_owner)
        (void)json_integer_set(of_owner, json_integer_value(of_owner) + 1);
    else if (*job->owner)
        (void)json_object_set_new(tally->by_owner, job->owner, json_integer(1));
}

/* Unfinished jobs */

static struct unfinished_job *unfinished_jobs(const struct tally *tally, size_t *ret_count)
{
    *ret_count = tally->unfinished.size / sizeof(struct unfinished_job);
    return (void *)buffer_bytes(&tally->unfinished).data;
}

static void note_unfinished(void *context, const struct job_sample *sample)
{
    struct tally *tally = context;
    struct unfinished_job job = {sample->number, sample->created_at, tally->status};
    (void)snprintf(job.owner, sizeof job.owner, "%s", sample->owner);
    buffer_add(&tally->unfinished, &job, sizeof job);
}

/* This selects no job, since a look at each under the registry's lock is enough. */
static bool note_live(const struct job *job, const void *context)
{
    struct tally *tally = (void *)context;
    tally->status = job->status;
    if (caller_may_see(tally->caller, job->caller.owner))
        note_unfinished(
            tally, &(struct job_sample){job->number, job->created_at, .owner = job->caller.owner});
    return false;
}

static int by_number(const void *left, const void *right)
{
    const struct unfinished_job *a = left, *b = right;
    return (a->number > b->number) - (a->number < b->number);
}

/* Sorts them by number, and keeps the latest status of each. */
static void merge_unfinished(struct tally *tally)
{
    size_t count, kept = 0;
    struct unfinished_job *jobs = unfinished_jobs(tally, &count);
    qsort(jobs, count, sizeof *jobs, by_number);
    for (size_t i = 0; i < count; i++) {
        if (!kept || jobs[kept - 1].number != jobs[i].number)
            jobs[kept++] = jobs[i];
        else if (jobs[i].status > jobs[kept - 1].status)
            jobs[kept - 1] = jobs[i];
    }
    buffer_resize(&tally->unfinished, kept * sizeof *jobs);
}

static void count_unfinished(struct tally *tally)
{
    size_t count;
    const struct unfinished_job *job = unfinished_jobs(tally, &count);
    for (; count--; job++) {
        if (job->has_moved_on)
            continue;
        tally->at_present[job->status]++;
        count_job(tally, job->status,
                  &(struct job_sample){job->number, job->created_at, .owner = job->owner});
    }
}

/* Ended jobs */

static void count_ended(void *context, const struct job_sample *sample)
{
    struct tally *tally = context;
    size_t count;
    struct unfinished_job *jobs = unfinished_jobs(tally, &count), key;
    key.number = sample->number;
    struct unfinished_job *earlier = bsearch(&key, jobs, count, sizeof *jobs, by_number);
    if (earlier)
        earlier->has_moved_on = true;
    count_job(tally, tally->status, sample);
}

static int read_stored(struct tally *tally, enum status status, struct error *err)
{
    bool has_ended = status > STATUS_RUNNING;
    const struct sample_filter filter = {
        .status = status_names[status],
        .owner = tally->caller->role == ROLE_ADMIN ? NULL : tally->caller->owner,
        .since = has_ended ? tally->span.since : 0,
        .until = has_ended ? tally->span.until : INT64_MAX,
    };
    tally->status = status;
    return store_jobs_sample(&filter, has_ended ? count_ended : note_unfinished, tally, err);
}

static int count_all(struct tally *tally, struct error *err)
{
    (void)registry_select(note_live, tally, &(struct job *){NULL}, 1);
    for (int status = 0; status < STATUS_COUNT; status++) {
        int r = read_stored(tally, status, err);
        if (r < 0)
            return r;
        if (status == STATUS_RUNNING)
            merge_unfinished(tally);
    }
    count_unfinished(tally);
    return 0;
}

/* The answer */

static json_t *describe_by_name(const int64_t *counts, const char *const *names)
{
    json_t *object = json_object();
    for (size_t i = 0; names[i]; i++)
        if (counts[i])
            (void)json_object_set_new(object, names[i], json_integer(counts[i]));
    return object;
}

/* This is the nearest-rank method: the least time that `percent` of the runs do not exceed. Finding
 * it by bisection takes some twenty passes, which cost far less than a sort. */
static json_t *percentile(const struct buffer *run_times, size_t percent)
{
    const int64_t *times = (const void *)run_times->data;
    size_t count = run_times->size / sizeof *times, rank = (count * percent + 99) / 100;
    int64_t low = 0, high = 0;
    for (size_t i = 0; i < count; i++)
        high = MAX(high, times[i]);
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        size_t within = 0;
        for (size_t i = 0; i < count; i++)
            within += times[i] <= middle;
        if (within >= rank)
            high = middle;
        else
            low = middle + 1;
    }
    return count ? json_of_duration(low) : json_null();
}

/* Unlike json_of_time(), this shows the start of 1970 as a time. */
static json_t *describe_time(int64_t time)
{
    char text[TIMESTAMP_SIZE];
    format_timestamp(time, text);
    return json_string(text);
}

static void describe_counts(json_t *object, const struct counts *counts)
{
    int64_t total = 0;
    for (int status = 0; status < STATUS_COUNT; status++)
        total += counts->by_status[status];
    /* clang-format off */
    (void)json_object_update_new(object, json_pack("{s:I, s:o, s:o, s:o, s:o}",
        "total", (json_int_t)total,
        "by_status", describe_by_name(counts->by_status, status_names),
        "by_action", describe_by_name(counts->by_action, action_names),
        "p50_ms", percentile(&counts->run_times, 50),
        "p95_ms", percentile(&counts->run_times, 95)));
    /* clang-format on */
}

static json_t *describe(const struct tally *tally)
{
    struct stats_span span = tally->span;
    json_t *stats =
        json_pack("{s:o, s:o, s:I}", "since", describe_time(span.since), "until",
                  describe_time(span.until), "bucket_ms", (json_int_t)(span.bucket_us / 1000));
    describe_counts(stats, &tally->all);
    json_t *buckets = json_array();
    for (int64_t i = 0; i < stats_bucket_count(span); i++) {
        json_t *bucket = json_pack("{s:o}", "at", describe_time(span.since + i * span.bucket_us));
        describe_counts(bucket, &tally->buckets[i]);
        (void)json_array_append_new(buckets, bucket);
    }
    /* clang-format off */
    (void)json_object_update_new(stats, json_pack("{s:O, s:{s:I, s:I}, s:o}",
        "by_owner", tally->by_owner,
        "unfinished",
            "queued", (json_int_t)tally->at_present[STATUS_QUEUED],
            "running", (json_int_t)tally->at_present[STATUS_RUNNING],
        "buckets", buckets));
    /* clang-format on */
    return stats;
}

int jobs_stats(const struct caller *caller, struct stats_span span, json_t **ret, struct error *err)
{
    size_t bucket_count = (size_t)stats_bucket_count(span);
    auto_free struct counts *buckets = xcalloc(bucket_count, sizeof *buckets);
    json_auto_t *by_owner = json_object();
    struct tally tally = {caller, span, .buckets = buckets, .by_owner = by_owner};
    int r = count_all(&tally, err);
    if (r >= 0)
        *ret = describe(&tally);
    for (size_t i = 0; i < bucket_count; i++)
        buffer_free(&buckets[i].run_times);
    buffer_free(&tally.all.run_times);
    buffer_free(&tally.unfinished);
    return r;
}
