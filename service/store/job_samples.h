/* The few facts about each stored job from which statistics are made. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct job_sample {
    int64_t number, created_at;
    int64_t wall_us;     /* It is 0 unless the program has run. */
    const char *owner;   /* It and the next last until the visitor returns. */
    const char *verdict; /* This is the action of its analysis, or NULL. */
};

struct sample_filter {
    const char *status;
    const char *owner;    /* NULL stands for anyone. */
    int64_t since, until; /* A job matches if it was created at `since` or later, before `until`. */
};

typedef void sample_visitor(void *context, const struct job_sample *sample);

/* Visits each job that matches, once. It reads in steps, which do not share a snapshot. */
int store_jobs_sample(const struct sample_filter *filter, sample_visitor *visit, void *context,
                      struct error *err);
