/* Counts and run times of jobs, by their time of creation. */
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "keys/caller.h"

/* The times from `since` up to, but without, `until`. The last bucket may be shorter. */
struct stats_span {
    int64_t since, until, bucket_us;
};

static inline int64_t stats_bucket_count(struct stats_span span)
{
    return (span.until - span.since + span.bucket_us - 1) / span.bucket_us;
}

/* Gives the answer of GET /stats, over the live and stored jobs that the caller may see. */
int jobs_stats(const struct caller *caller, struct stats_span span, json_t **ret,
               struct error *err);
