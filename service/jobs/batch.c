#include "jobs/batch.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "jobs/history/records.h"
#include "jobs/history/retention.h"
#include "jobs/lifecycle.h"
#include "nodes/nodes.h"
#include "schema/fields.h"

/* What a waiting job costs beyond its body, which can be as short as {}. */
enum { JOB_BYTES = 2048 };

enum { GATHER_MS = 20, MAX_GATHERED = 32, MAX_GATHERED_OUTPUT_BYTES = 4096 };

/* Its jobs have evenly spaced numbers, so it needs to hold none of them. */
struct batch {
    int64_t number, step;
    size_t size;
    bool async;
    struct pin pin;
    struct job *gathered[MAX_GATHERED]; /* A job's place is its index, modulo the size. */
};

static struct batch *open_batch(int64_t number, int64_t step, const struct submit_options *options)
{
    struct batch *batch = NEW(struct batch);
    *batch = (struct batch){number, step, options->batch_size, options->async,
                            .pin = {number, number + (int64_t)options->batch_size * step, number}};
    retention_pin(&batch->pin);
    return batch;
}

/* A batch that came from the other kind of store, by an import or a backup, has kept its numbers.
 * It is known by a job whose number no batch of this kind would have. */
static int open_repeat(int64_t number, const struct submit_options *options, struct batch **ret,
                       struct error *err)
{
    int64_t other_step = job_number_step() > 1 ? 1 : NODE_SLOTS;
    int64_t distance = other_step == 1 ? 1 : other_step * ((int64_t)options->batch_size - 1);
    auto_stored_job struct stored_job telling = {0};
    int r = store_job_read(number + distance, &telling, err);
    if (r < 0 && err->kind != ERROR_NOT_FOUND)
        return r;
    *ret = open_batch(number, telling.batch == number ? other_step : job_number_step(), options);
    return 1;
}

static int64_t number_at(const struct batch *batch, size_t index)
{
    return batch->number + (int64_t)index * batch->step;
}

static int read_settings(json_t *body, struct submit_options *options, struct error *err)
{
    static const char *const known[] = {"jobs", "defaults", "stop_on_failure", "async", NULL};
    const struct fields fields = {body};
    json_t *jobs = NULL, *defaults = NULL;
    int r = fields_check(fields, known, err);
    if (r < 0 && is_batch_job_field(err->field)) {
        struct field_name stray = field_name(fields, err->field);
        return refuse_field(err, stray.text, "unknown field; the nearest is defaults.%s",
                            stray.text);
    }
    if (r >= 0)
        r = field_require(fields, "jobs", err);
    if (r >= 0)
        r = field_array(fields, "jobs", &jobs, err);
    if (r >= 0)
        r = field_object(fields, "defaults", &defaults, err);
    if (r >= 0)
        r = field_boolean(fields, "stop_on_failure", &options->stop_on_failure, err);
    if (r >= 0)
        r = field_boolean(fields, "async", &options->async, err);
    if (r < 0)
        return r;
    options->batch_size = json_array_size(jobs);
    if (options->batch_size > BATCH_MAX_JOBS)
        return refuse_field(err, "jobs", "expected at most %d jobs, got %zu", BATCH_MAX_JOBS,
                            options->batch_size);
    return 0;
}

/* A wrong default is refused even if no job is left with it. */
static int check_defaults(json_t *sent, const struct submit_options *options, struct error *err)
{
    if (!sent)
        return 0;
    auto_request struct job_request *request = NULL;
    int r = job_request_parse(sent, REQUEST_DEFAULTS, &options->caller, &options->limits, &request,
                              err);
    if (r < 0)
        error_within_field(err, "defaults");
    return r;
}

/* Whether a job was refused for something that the defaults get wrong by themselves. If so, `err`
 * becomes their refusal, in which files are counted as the defaults list them. */
static bool blame_defaults(const struct batch_defaults *defaults, const json_t *own,
                           struct error *err)
{
    json_auto_t *bare = json_object();
    if (!json_member(defaults->body, "code"))
        (void)json_object_set_new(bare, "code", json_string(""));
    auto_request struct job_request *request = NULL;
    struct error alone;
    if (batch_defaults_parse(defaults, bare, &request, &alone) >= 0)
        return !strcmp(err->field, "environment") && !json_member(own, "environment");
    if (strncmp(alone.field, err->field, strcspn(err->field, "[.") + 1) != 0)
        return false;
    *err = alone;
    return true;
}

static int create_job(struct batch_defaults *defaults, size_t index, json_t *own, struct job **ret,
                      struct error *err)
{
    struct field_name field = field_element("jobs", index);
    if (!json_is_object(own))
        return refuse_value(err, field.text, "an object", own);
    int64_t number = defaults->number + (int64_t)index * job_number_step();
    int r = job_create_in_batch(number, own, defaults, ret, err);
    if (r < 0)
        error_within_field(err, blame_defaults(defaults, own, err) ? "defaults" : field.text);
    return r;
}

static int submit_jobs(struct batch_defaults *defaults, const json_t *bodies,
                       const struct claim *claim, struct error *err)
{
    size_t count = json_array_size(bodies);
    auto_free struct job **jobs = xcalloc(count, sizeof(struct job *));
    int r = 0;
    for (size_t i = 0; i < count && r >= 0; i++) {
        r = create_job(defaults, i, json_array_get(bodies, i), &jobs[i], err);
        if (r >= 0)
            budget_take(&body_budget, jobs[i]->held_bytes = JOB_BYTES);
    }
    if (r >= 0)
        r = lifecycle_admit(jobs, count, claim, err);
    for (size_t i = 0; i < count; i++)
        job_release(jobs[i]);
    return r;
}

int batch_submit(json_t *body, const struct caller *caller, const char *idempotency_key,
                 int64_t *held_bytes, struct batch **ret, struct error *err)
{
    struct submit_options options = {
        .caller = *caller, .limits = config.default_limits, .is_bulk = true};
    auto_claim struct claim claim = {0};
    int r = read_settings(body, &options, err);
    if (r >= 0)
        r = check_defaults(json_member(body, "defaults"), &options, err);
    if (r >= 0)
        r = claim_take(&claim, caller->owner, idempotency_key, "batch", body, err);
    if (r < 0)
        return r;
    if (claim.first)
        return open_repeat(claim.first, &options, ret, err);
    if (!options.batch_size) {
        *ret = open_batch(0, 1, &options);
        return 0;
    }

    json_t *sent = json_member(body, "defaults");
    json_auto_t *shared = sent ? json_incref(sent) : json_object();
    auto_defaults struct batch_defaults *defaults =
        batch_defaults_create(job_numbers_take(options.batch_size), &options, shared);
    struct batch *batch = open_batch(defaults->number, job_number_step(), &options);
    r = submit_jobs(defaults, json_object_get(body, "jobs"), &claim, err);
    if (r < 0) {
        batch_release(batch);
        r = claim_explain_failure(&claim, r, err);
        return r < 0 ? r : open_repeat(claim.first, &options, ret, err);
    }
    if (held_bytes) {
        defaults->held_bytes = *held_bytes;
        *held_bytes = 0;
    }
    *ret = batch;
    return 0;
}

bool batch_is_async(const struct batch *batch)
{
    return batch->async;
}

size_t batch_size(const struct batch *batch)
{
    return batch->size;
}

bool batch_has_gathered(const struct batch *batch, size_t index)
{
    const struct job *job = batch->gathered[index % MAX_GATHERED];
    return job && job->number == number_at(batch, index);
}

/* A reader may be slow to come for what was gathered, so that has to be small. */
static bool has_ended_small(struct job *job)
{
    LOCK(&job->lock);
    return job->ended && !job->outcome.file_count &&
           job->artifacts[ARTIFACT_INLINE].size <= MAX_GATHERED_OUTPUT_BYTES;
}

void batch_gather(struct batch *batch, size_t index)
{
    auto_job struct job *first = registry_find(number_at(batch, index));
    if (!first || job_status(first) >= STATUS_SUCCEEDED)
        return;
    struct job *last = first;
    for (size_t i = index; i < MIN(index + MAX_GATHERED, batch->size); i++) {
        struct job *live = registry_find(number_at(batch, i));
        if (!live)
            continue;
        job_release(batch->gathered[i % MAX_GATHERED]);
        batch->gathered[i % MAX_GATHERED] = last = live;
    }
    (void)job_wait(last, deadline_in_ms(GATHER_MS));
    for (size_t i = 0; i < MAX_GATHERED; i++)
        if (batch->gathered[i] && !has_ended_small(batch->gathered[i]))
            job_release(TAKE(batch->gathered[i]));
}

int batch_job(struct batch *batch, size_t index, struct job **ret, struct error *err)
{
    int64_t number = number_at(batch, index);
    batch->pin.unread = number;
    if (!batch_has_gathered(batch, index))
        return records_open(number, ret, err);
    *ret = TAKE(batch->gathered[index % MAX_GATHERED]);
    return 0;
}

void batch_cancel(struct batch *batch)
{
    /* This goes from the back, or each cancelled job would make room for the next to start. */
    for (size_t i = batch->size; i > 0; i--) {
        auto_job struct job *job = registry_find(number_at(batch, i - 1));
        if (job)
            job_cancel(job);
    }
}

void batch_release(struct batch *batch)
{
    if (!batch)
        return;
    for (size_t i = 0; i < MAX_GATHERED; i++)
        job_release(batch->gathered[i]);
    retention_unpin(&batch->pin);
    free(batch);
}
