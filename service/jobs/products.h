/* The bulk of an ended job, in the same form in memory as on disk.
 *
 *     PRODUCT_SHOWN      stdout, stderr, the results as JSON, then each file that is inlined
 *     PRODUCT_ATTACHED   each other file
 *
 * The summary has the files' sizes. The layout has the rest, each missing member being 0:
 * {"stdout", "stderr", "results", "inline_bytes", "streamed": [N, N], "switches": […]}. */
#pragma once

#include "jobs/job.h"

/* From the outcome, under the job's lock. */
json_t *products_layout(const struct job *job);
/* Moves the bulk of the outcome into the products, after products_layout(). */
void products_pack(struct job *job);
int64_t products_size(const struct job *job);

/* Under the lock of an ended job: the size of PRODUCT_SHOWN, in memory or not. */
size_t products_shown_size(const struct job *job);
/* Under the lock of a stored job: makes `body_budget` count what of that is in memory. */
void products_count(struct job *job);
/* The same: frees it, until products_load(). */
void products_unload(struct job *job);
/* Under the lock of an ended job: makes sure that PRODUCT_SHOWN is in memory. The next three
 * borrow from it. */
int products_load(struct job *job, struct error *err);
struct bytes products_output(const struct job *job, enum stream stream);
/* The start of that which is sent as events. */
struct bytes products_streamed(const struct job *job, enum stream stream);
/* A new array. */
json_t *products_results(const struct job *job);

/* Where each file is, in the summary's order. */
struct file_walk {
    json_t *file; /* its entry in the summary */
    enum product product;
    size_t offset, size;

    const struct job *job;
    size_t index, room, ends[PRODUCT_COUNT];
};
struct file_walk file_walk_begin(const struct job *job);
bool file_walk_next(struct file_walk *walk);
