/* An ended job's products are its output, results and files. They are packed into two byte strings,
 * which have the same form in memory as on disk:
 *
 *     PRODUCT_SHOWN holds stdout, stderr, the results as JSON, and then each inlined file.
 *     PRODUCT_ATTACHED holds each other file, and is read only for a download.
 *
 * The job's summary has the sizes of the files. Its layout has the other sizes, where a missing
 * member means 0: {"stdout", "stderr", "results", "inline_bytes", "streamed": [N, N], "switches"}.
 */
#pragma once

#include "jobs/job.h"

/* Makes the layout from the job's outcome. The caller holds the job's lock. */
json_t *products_layout(const struct job *job);
/* Moves the output, results and files out of the outcome. Call it after products_layout(). */
void products_pack(struct job *job);
int64_t products_size(const struct job *job);

/* The functions below are for an ended job, and the caller holds its lock. */

/* Returns the size of the inline part, whether or not that is in memory. */
size_t products_shown_size(const struct job *job);
/* Makes `body_budget` count as much of the inline part as is in memory. The job must be stored. */
void products_count(struct job *job);
/* Frees the inline part of a stored job. */
void products_unload(struct job *job);
/* Reads the inline part from the store unless it is in memory. The next three functions need it. */
int products_load(struct job *job, struct error *err);
struct bytes products_output(const struct job *job, enum stream stream);
/* Returns the part of that output which is sent as events. */
struct bytes products_streamed(const struct job *job, enum stream stream);
/* Returns a new reference to an array. */
json_t *products_results(const struct job *job);

/* An iterator that tells where each file is, in the summary's order. */
struct file_walk {
    json_t *file; /* This is the file's entry in the summary. */
    enum product product;
    size_t offset, size;

    const struct job *job;
    size_t index, room, ends[PRODUCT_COUNT];
};
struct file_walk file_walk_begin(const struct job *job);
bool file_walk_next(struct file_walk *walk);
