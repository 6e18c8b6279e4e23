/* Jobs and batches on disk. A row is found by its number.
 *
 * The values of secret variables (base/secret_variables.h) are never stored with a request. They
 * are sealed apart from it while the job is queued, and deleted when it starts or ends. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/codec.h"
#include "base/error.h"
#include "store/page.h"

/* Writing */

/* A job's output is two payloads: what every view of it needs, and what only a download does. */
enum artifact { ARTIFACT_INLINE, ARTIFACT_DOWNLOAD, ARTIFACT_COUNT };

/* If the row exists, only its status, time, summary, run time, verdict, layout and artifacts
 * change. */
struct job_row {
    int64_t number, batch, created_at, updated_at;
    const char *owner, *status, *sha256, *short_id;
    int64_t wall_us;     /* It is 0 until the job has ended. */
    const char *verdict; /* This is the action of its analysis, or NULL. */
    const char *session_id, *idempotency_key, *fingerprint; /* These may be NULL. */
    const char *callback_url, *callback_secret;             /* Only a new row may have these. */
    json_t *summary;
    json_t *options; /* These submit options go in the column `terms`, and may be NULL. */
    json_t *request; /* It is NULL if the row exists. */
    json_t *layout;  /* It is NULL until the job has ended. */
    struct bytes artifacts[ARTIFACT_COUNT];
    struct queue_change *queue_change; /* It may be NULL. See store/queue.h. */
};

struct batch_row {
    int64_t number;
    json_t *options, *defaults;
};

/* Saves them all in one commit. `batch` may be NULL. */
int store_jobs_save(const struct job_row *rows, size_t count, const struct batch_row *batch,
                    struct error *err);

/* Reading. These fail with ERROR_NOT_FOUND if there is no such row, and with ERROR_INTERNAL if a
 * payload is damaged. */

struct stored_job {
    char *owner;
    int64_t batch;                      /* It is 0 for a single job. */
    json_t *summary, *options, *layout; /* The last two may be NULL. */
};

int store_job_read(int64_t number, struct stored_job *ret, struct error *err);
void stored_job_free(struct stored_job *job);
#define auto_stored_job __attribute__((cleanup(stored_job_free)))

/* These two are for running a queued job, so they include the secret values. */
int store_job_read_request(int64_t number, json_t **ret, struct error *err);
int store_batch_read_defaults(int64_t number, json_t **ret, struct error *err);
/* These two are for showing a request, so they give null for each secret value. */
int store_job_read_redacted_request(int64_t number, json_t **ret, struct error *err);
int store_batch_read_redacted_defaults(int64_t number, json_t **ret, struct error *err);
/* Gives the size of a request and of the defaults of its `batch`, which may be 0. */
int store_job_request_size(int64_t number, int64_t batch, int64_t *ret, struct error *err);

/* Fills `out`, which must be empty. */
int store_job_read_inline(int64_t number, struct buffer *out, struct error *err);
/* Verifies `size` bytes from `offset`, and returns a descriptor of a file with the whole artifact.
 */
int store_job_open_artifact(int64_t number, enum artifact artifact, size_t offset, size_t size,
                            struct error *err);

int store_batch_read_options(int64_t number, json_t **ret, struct error *err);
/* Tells whether one of its jobs, other than a cancelled one, did not succeed or did not pass. */
int store_batch_has_failure(int64_t number, bool *ret, struct error *err);

/* `*ret_number` is 0 if the owner has no job with that key. */
int store_job_find_by_key(const char *owner, const char *idempotency_key, int64_t *ret_number,
                          char ret_fingerprint[SHA256_HEX_SIZE], struct error *err);
/* An import gives a job another number if the one in its id is taken. Of the jobs that had to give
 * up `id_number`, this gives the lowest number above `after`, or 0. */
int store_job_next_renumbered(int64_t id_number, int64_t after, int64_t *ret, struct error *err);
int store_jobs_last_number(int64_t *ret, struct error *err);
/* Gives the numbers of the queued and running jobs in rising order, as an array to free(). */
int store_jobs_unfinished(int64_t **ret, size_t *ret_count, struct error *err);

/* Listing */

/* A member that is NULL or 0 sets no condition. */
struct job_search {
    const char *owner, *sha256, *session_id, *short_id;
    const char *const *statuses; /* The list ends with NULL. */
    json_t *metadata;
    const json_t *passed; /* It is true or false. */
    int64_t updated_after;
    int64_t before; /* Only jobs with a lower number match, even if this is 0. */
};

struct listed_job {
    int64_t number;
    json_t *summary; /* The caller releases it. */
    bool
        is_past_page; /* The search stopped here because the page was full, so the page must too. */
    bool is_live;     /* The summary is from memory, and so newer than an unfinished row. */
};

/* Sets `before` from the page's cursor. */
int job_search_continue(struct job_search *search, const struct page *page, struct error *err);
/* Fills `found` with the newest `max` jobs that match, or with fewer if they are large, and returns
 * their count. Without `statuses`, only a shared store gives unfinished ones too. */
int store_jobs_search(const struct job_search *search, struct listed_job *found, size_t max,
                      struct error *err);
/* Makes a page of the newest `limit` of `found`. It skips repeats, and jobs without a summary. */
json_t *page_of_jobs(struct listed_job *found, size_t count, int limit);
/* Values compare as text, since a filter from a URL has no types: 17 matches "17". */
bool metadata_matches(const json_t *metadata, json_t *wanted);
