/* Jobs and batches on disk. Rows are found by number; JSON columns mean nothing here. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/codec.h"
#include "base/error.h"
#include "store/page.h"

/* Writing */

/* A job's two payloads of output: what every view of it needs, and what only a download does. */
enum product { PRODUCT_SHOWN, PRODUCT_ATTACHED, PRODUCT_COUNT };

/* If the row exists, only its status, time, summary, layout and products change. */
struct job_row {
    int64_t number, batch, updated_at;
    const char *owner, *status, *sha256;
    const char *session_id, *idempotency_key, *fingerprint; /* or NULL */
    json_t *summary;
    json_t *terms, *request; /* or NULL */
    json_t *layout;          /* NULL until the job has ended */
    struct bytes products[PRODUCT_COUNT];
};

struct batch_row {
    int64_t number;
    json_t *terms, *defaults;
};

/* One commit. `batch` may be NULL. */
int store_jobs_save(const struct job_row *rows, size_t count, const struct batch_row *batch,
                    struct error *err);

/* Reading: ERROR_NOT_FOUND if there is no such row. */

struct stored_job {
    char *owner;
    int64_t batch;                    /* or 0 */
    json_t *summary, *terms, *layout; /* the last two may be NULL */
};

int store_job_read(int64_t number, struct stored_job *ret, struct error *err);
void stored_job_free(struct stored_job *job);
#define auto_stored_job __attribute__((cleanup(stored_job_free)))

int store_job_read_request(int64_t number, json_t **ret, struct error *err);
/* With the defaults of its `batch`, which may be 0. It reads neither. */
int store_job_request_size(int64_t number, int64_t batch, int64_t *ret, struct error *err);
int store_job_read_shown(int64_t number, struct buffer *out, struct error *err);
/* Returns a descriptor of a file that holds the product. */
int store_job_open_product(int64_t number, enum product product, struct error *err);

int store_batch_read_terms(int64_t number, json_t **ret, struct error *err);
int store_batch_read_defaults(int64_t number, json_t **ret, struct error *err);
/* Whether one of its jobs ended with a status other than `succeeded` or `cancelled`. */
int store_batch_has_failure(int64_t number, bool *ret, struct error *err);

/* `*ret_number` is 0 if the owner has no job with that key. */
int store_job_find_by_key(const char *owner, const char *idempotency_key, int64_t *ret_number,
                          char ret_fingerprint[SHA256_HEX_SIZE], struct error *err);
int store_jobs_last_number(int64_t *ret, struct error *err);
/* The numbers, rising, of the jobs whose rows say `queued` or `running`; an array to free(). */
int store_jobs_unfinished(int64_t **ret, size_t *ret_count, struct error *err);

/* Listing */

/* Whatever is NULL or 0 is no condition. */
struct job_search {
    const char *owner, *sha256, *session_id;
    const char *const *statuses; /* NULL-ended */
    json_t *metadata;
    int64_t updated_after;
    int64_t before; /* a number; always a condition */
};

struct listed_job {
    int64_t number;
    json_t *summary;   /* owned */
    bool is_past_page; /* the search stopped here for want of room, so the page must too */
};

/* Sets `before` from the page's cursor. */
int job_search_continue(struct job_search *search, const struct page *page, struct error *err);
/* Fills `found` with the newest `most` ended jobs that match, or with fewer if they are large, and
 * returns their count. */
int store_jobs_search(const struct job_search *search, struct listed_job *found, size_t most,
                      struct error *err);
/* The newest `limit` of `found` as a page. A job may be in it twice, or with no summary to show. */
json_t *page_of_jobs(struct listed_job *found, size_t count, int limit);
/* Values compare as text, since a filter from a URL has no types: 17 matches "17". */
bool metadata_matches(const json_t *metadata, json_t *wanted);

/* Retention */

struct kept_job {
    int64_t number, size, updated_at;
};

/* The size of all jobs and batches, after store_jobs_measure() has read every row once. */
int64_t store_jobs_size(void);
int store_jobs_measure(struct error *err);
/* Fills `found` with the first `most` ended jobs after number `after`, and returns their count. */
int store_jobs_oldest(int64_t after, struct kept_job *found, size_t most, struct error *err);
int store_jobs_remove(const struct kept_job *jobs, size_t count, struct error *err);
/* Removes the batches below number `before` that have no job left. */
int store_batches_remove_empty(int64_t before, struct error *err);
