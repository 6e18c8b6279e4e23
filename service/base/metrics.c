#include "base/metrics.h"

#include <inttypes.h>
#include <stdio.h>

/* The last bucket, +Inf, has no bound. */
static const int64_t bounds_us[METRIC_BUCKETS - 1] = {
    500,    1000,   2500,    5000,    10000,   25000,    50000,    100000,
    250000, 500000, 1000000, 2500000, 5000000, 15000000, 60000000,
};

/* Constructors fill this list, sorted by name, before main() runs. */
static struct metric *registered;

void metric_register(struct metric *metric)
{
    struct metric **place = &registered;
    while (*place && strcmp((*place)->name, metric->name) < 0)
        place = &(*place)->next;
    metric->next = *place;
    *place = metric;
}

void metric_add(struct metric *metric, int series, int64_t amount)
{
    metric->series[series].value += amount;
}

void metric_observe(struct metric *metric, int series, int64_t us)
{
    size_t bucket = 0;
    while (bucket < METRIC_BUCKETS - 1 && us > bounds_us[bucket])
        bucket++;
    metric->series[series].buckets[bucket]++;
    metric->series[series].value += us;
}

static void add_sample_name(struct buffer *out, const struct metric *metric, int series,
                            const char *suffix, const char *bound)
{
    buffer_format(out, "%s%s", metric->name, suffix);
    if (metric->label)
        buffer_format(out, "{%s=\"%s\"", metric->label, metric->values[series]);
    if (bound)
        buffer_format(out, "%cle=\"%s\"", metric->label ? ',' : '{', bound);
    buffer_add_text(out, metric->label || bound ? "} " : " ");
}

static void render_histogram(struct buffer *out, const struct metric *metric, int series)
{
    int64_t count = 0;
    for (size_t i = 0; i < METRIC_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (i < METRIC_BUCKETS - 1)
            (void)snprintf(bound, sizeof bound, "%g", (double)bounds_us[i] / 1e6);
        count += metric->series[series].buckets[i];
        add_sample_name(out, metric, series, "_bucket", bound);
        buffer_format(out, "%" PRId64 "\n", count);
    }
    add_sample_name(out, metric, series, "_sum", NULL);
    buffer_format(out, "%.6f\n", (double)metric->series[series].value / 1e6);
    add_sample_name(out, metric, series, "_count", NULL);
    buffer_format(out, "%" PRId64 "\n", count);
}

static void render_series(struct buffer *out, const struct metric *metric, int series)
{
    if (metric->type == METRIC_HISTOGRAM) {
        render_histogram(out, metric, series);
        return;
    }
    add_sample_name(out, metric, series, "", NULL);
    int64_t value = metric->read ? metric->read(series) : metric->series[series].value;
    buffer_format(out, "%" PRId64 "\n", value);
}

void metrics_render(struct buffer *out)
{
    static const char *const type_names[] = {"counter", "gauge", "histogram"};
    for (const struct metric *metric = registered; metric; metric = metric->next) {
        buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", metric->name, metric->help, metric->name,
                      type_names[metric->type]);
        for (int series = 0; metric->label ? metric->values[series] != NULL : !series; series++)
            render_series(out, metric, series);
    }
}
