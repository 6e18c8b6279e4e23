/* /stats: counts and run times of jobs. */
#include "jobs/history/stats.h"

#include <inttypes.h>
#include <sys/param.h>

#include "api/http/routing/query.h"
#include "api/http/routing/route.h"
#include "base/text.h"
#include "jobs/jobs.h"

enum { DEFAULT_SPAN_MS = 60 * 60 * 1000, DEFAULT_BUCKETS = 60, MAX_BUCKETS = 10000 };

static int read_times(const struct request *request, struct stats_span *span, struct error *err)
{
    span->until = job_clock();
    int r = query_time(request, "until", &span->until, err);
    if (r < 0)
        return r;
    span->since = MAX(0, span->until - DEFAULT_SPAN_MS * INT64_C(1000));
    r = query_time(request, "since", &span->since, err);
    if (r < 0)
        return r;
    if (span->until <= 0 || span->since < 0)
        return refuse_field(err, span->since < 0 ? "since" : "until",
                            "expected a time in 1970 or later");
    if (span->since >= span->until)
        return refuse_field(err, "since", "expected a time before %s",
                            request_parameter(request, "until") ? "until" : "now");
    return 0;
}

/* Returns the length, in whole milliseconds, that divides the span into at most `count` buckets. */
static int64_t bucket_ms_for(const struct stats_span *span, int64_t count)
{
    return (span->until - span->since + count * 1000 - 1) / (count * 1000);
}

static int read_bucket(const struct request *request, struct stats_span *span, struct error *err)
{
    const char *text = request_parameter(request, "bucket_ms");
    int64_t ms = bucket_ms_for(span, DEFAULT_BUCKETS), least = bucket_ms_for(span, MAX_BUCKETS);
    if (text && (!parse_integer(text, &ms) || ms < 1))
        return refuse_field(err, "bucket_ms", "expected an integer from 1 up, got \"%s\"", text);
    if (ms < least)
        return refuse_field(err, "bucket_ms",
                            "an answer has at most %d buckets; use %" PRId64
                            " or more, or a shorter time",
                            MAX_BUCKETS, least);
    span->bucket_us = MIN(ms, bucket_ms_for(span, 1)) * 1000;
    return 0;
}

static int get_stats(struct request *request, struct error *err)
{
    struct caller viewer;
    struct stats_span span = {0};
    json_t *stats = NULL;
    int r = query_viewer(request, &viewer, err);
    if (r >= 0)
        r = read_times(request, &span, err);
    if (r >= 0)
        r = read_bucket(request, &span, err);
    if (r >= 0)
        r = jobs_stats(&viewer, span, &stats, err);
    return r < 0 ? r : respond_json(request, 200, stats);
}

static const struct route routes[] = {
    {"GET", "/stats", ACCESS_KEY, get_stats, PARAMETERS("since", "until", "bucket_ms", "owner")},
};
ROUTES(routes, native_protocol);
