/* An ended job's artifacts are its output, results and files. They are packed into two byte
 * strings, which have the same form in memory as on disk:
 *
 *     ARTIFACT_INLINE holds stdout, stderr, the extras, the results as JSON, and then each inlined
 * file. ARTIFACT_DOWNLOAD holds each other file, and is read only for a download.
 *
 * The job's summary has the sizes of the files. Its layout has the other sizes, where a missing
 * member means 0: {"stdout", "stderr", "traceback", "results", "inline_bytes", "streamed": [N, N],
 * "switches", "result_offsets": [[N, N], ...]}, and each extra by its name. The traceback is the
 * end of stderr. */
#pragma once

#include "jobs/job.h"

/* Makes the layout from the job's outcome. The caller holds the job's lock. */
json_t *artifacts_layout(const struct job *job);
/* Moves the output, results and files out of the outcome. Call it after artifacts_layout(). */
void artifacts_pack(struct job *job);
int64_t artifacts_size(const struct job *job);

/* The functions below are for an ended job, and the caller holds its lock. */

/* Returns the size of the inline part, whether or not that is in memory. */
size_t artifacts_inline_size(const struct job *job);
/* Returns the size of stderr without its traceback. */
size_t artifacts_traceback_start(const struct job *job);
/* Makes `body_budget` count as much of the inline part as is in memory. The job must be stored. */
void artifacts_count(struct job *job);
/* Frees the inline part of a stored job. */
void artifacts_unload(struct job *job);
/* Reads the inline part from the store unless it is in memory. The next four functions need it. */
int artifacts_load(struct job *job, struct error *err);
struct bytes artifacts_output(const struct job *job, enum stream stream);
struct bytes artifacts_extra(const struct job *job, enum extra extra);
/* Returns the part of that output which is sent as events. */
struct bytes artifacts_streamed(const struct job *job, enum stream stream);
/* Returns a new reference to an array. */
json_t *artifacts_results(const struct job *job);

/* An iterator that tells where each file is, in the summary's order. */
struct file_walk {
    json_t *file; /* This is the file's entry in the summary. */
    enum artifact artifact;
    size_t offset, size;

    const struct job *job;
    size_t index, room, ends[ARTIFACT_COUNT];
};
struct file_walk file_walk_begin(const struct job *job);
bool file_walk_next(struct file_walk *walk);
