#include "store/transfer/queued_jobs.h"

#include "base/cleanup.h"
#include "base/json.h"
#include "store/jobs_shared.h"

struct completion {
    int64_t number;
    const json_t *summary;
};

static int save_summary(struct db *db, void *argument, struct error *err)
{
    const struct completion *job = argument;
    int r = db_run(db, err, "UPDATE jobs SET summary = ? WHERE number = ?", sql_json(job->summary),
                   sql_int(job->number));
    return r < 0 ? r : save_tags(db, job->number, job->summary, err);
}

/* A null in a request stands for nothing. */
static void add_metadata(json_t *metadata, const json_t *request)
{
    const char *key;
    json_t *given = json_object_get(request, "metadata"), *value;
    json_object_foreach(given, key, value)
    {
        if (!json_is_null(value))
            (void)json_object_set(metadata, key, value);
    }
}

struct last_batch {
    int64_t number;
    json_t *defaults;
};

/* A damaged request is no reason to stop. Its job ends with that error when it is claimed. */
static int complete(int64_t number, struct last_batch *batch, struct error *err)
{
    auto_stored_job struct stored_job stored = {0};
    int r = store_job_read(number, &stored, err);
    if (r < 0 || !stored.summary || json_member(stored.summary, "started_at"))
        return r;
    struct error ignored;
    if (stored.batch != batch->number) {
        json_decref(TAKE(batch->defaults));
        batch->number = stored.batch;
        (void)store_batch_read_redacted_defaults(stored.batch, &batch->defaults, &ignored);
    }
    json_auto_t *request = NULL;
    (void)store_job_read_redacted_request(number, &request, &ignored);
    json_t *metadata = json_object();
    add_metadata(metadata, batch->defaults);
    add_metadata(metadata, request);
    (void)json_object_set_new(stored.summary, "metadata", metadata);
    (void)json_object_set_new(stored.summary, "node", json_null());
    return db_write(save_summary, &(struct completion){number, stored.summary}, err);
}

int queued_jobs_complete(struct error *err)
{
    auto_free int64_t *numbers = NULL;
    size_t count = 0;
    struct last_batch batch = {0};
    int r = store_jobs_unfinished(&numbers, &count, err);
    for (size_t i = 0; i < count && r >= 0; i++)
        r = complete(numbers[i], &batch, err);
    json_decref(batch.defaults);
    return r;
}
