/* What a sandbox has used lately. */
#include <math.h>
#include <sys/param.h>

#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/sandboxes.h"
#include "api/http/routing/locators.h"
#include "base/json.h"
#include "base/text.h"
#include "sessions/usage.h"

static int read_seconds(const struct request *request, const char *name, int64_t *value,
                        struct error *err)
{
    const char *text = request_parameter(request, name);
    if (text && (!parse_integer(text, value) || *value < 0))
        return refuse_field(err, name, "expected a number of seconds since 1970");
    return 0;
}

/* A sandbox's files are in memory, so they are what E2B counts as the cache. */
static json_t *describe_sample(const struct usage_sample *sample, const struct limits *limits)
{
    json_int_t cores = howmany(limits->of[LIMIT_CPU_PERCENT], 100);
    double percent = MIN(round(sample->cpu_percent * 100 / (double)cores) / 100, 100);
    return json_pack(
        "{s:o, s:I, s:I, s:f, s:I, s:I, s:I, s:I, s:I}", "timestamp",
        json_of_time(sample->taken_at), "timestampUnix", (json_int_t)(sample->taken_at / 1000000),
        "cpuCount", cores, "cpuUsedPct", percent, "memUsed", (json_int_t)sample->memory_bytes,
        "memTotal", (json_int_t)limits->of[LIMIT_MEMORY_MB] * MIB, "memCache",
        (json_int_t)MIN(sample->disk_bytes, sample->memory_bytes), "diskUsed",
        (json_int_t)sample->disk_bytes, "diskTotal", (json_int_t)limits->of[LIMIT_DISK_MB] * MIB);
}

static int get_metrics(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    int64_t start = 0, end = INT64_MAX;
    int r = e2b_find_sandbox(request, &session, err);
    if (r >= 0)
        r = read_seconds(request, "start", &start, err);
    if (r >= 0)
        r = read_seconds(request, "end", &end, err);
    if (r < 0)
        return r;
    if (start > end)
        return refuse_field(err, "start", "must not be after end");

    auto_buffer struct buffer history = {0};
    session_read_usage(session, &history);
    const struct usage_sample *samples = (const void *)history.data;
    json_t *described = json_array();
    for (size_t i = 0; i < history.size / sizeof *samples; i++) {
        int64_t second = samples[i].taken_at / 1000000;
        if (second >= start && second <= end)
            (void)json_array_append_new(described,
                                        describe_sample(&samples[i], session_limits(session)));
    }
    return respond_json(request, 200, described);
}

static const struct route routes[] = {
    {"GET", "/e2b/sandboxes/{id}/metrics", ACCESS_KEY, get_metrics, .locate = locate_session},
};
ROUTES(routes, e2b_api_protocol);
