/* Prometheus metrics. Each is defined in the file that counts it:
 *
 *     METRIC(starts, .name = "cordon_starts_total", .help = "…", .type = METRIC_COUNTER,
 *            .label = "kind", .values = start_names);
 *     metric_add(&starts, START_WARM, 1);
 *
 * A metric has at most one label, whose values are fixed, so no user's text can reach one. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/buffer.h"

enum metric_type { METRIC_COUNTER, METRIC_GAUGE, METRIC_HISTOGRAM };

enum { METRIC_MAX_SERIES = 16, METRIC_BUCKETS = 16 };

struct metric {
    const char *name, *help;
    enum metric_type type;
    const char *label; /* Without a label, the only series is number 0. */
    /* The label's values, ended by NULL. A series is an index into them. */
    const char *const *values;
    int64_t (*read)(int series); /* If set, this computes a gauge's value when it is scraped. */
    struct {
        _Atomic int64_t value; /* For a histogram, this is the sum. */
        _Atomic int64_t buckets[METRIC_BUCKETS];
    } series[METRIC_MAX_SERIES];
    struct metric *next;
};

void metric_register(struct metric *metric);

#define METRIC(variable, ...)                                          \
    static struct metric variable;                                     \
    __attribute__((constructor)) static void register_##variable(void) \
    {                                                                  \
        metric_register(&(variable));                                  \
    }                                                                  \
    static struct metric variable = {__VA_ARGS__}

void metric_add(struct metric *metric, int series, int64_t amount);
/* Histograms are of durations, and are shown in seconds. */
void metric_observe(struct metric *metric, int series, int64_t us);

void metrics_render(struct buffer *out);
