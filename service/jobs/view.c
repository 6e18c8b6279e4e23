/* Finding a job, and reading it, its request and its files. */
#include "base/cleanup.h"
#include "base/json.h"
#include "base/media.h"
#include "base/secret_variables.h"
#include "jobs/artifacts.h"
#include "jobs/history/records.h"
#include "jobs/summary.h"

int jobs_find(const struct caller *caller, const char *id, struct job **ret, struct error *err)
{
    auto_job struct job *job = NULL;
    int r = records_open(job_number_of(id), &job, err);
    if (r < 0 && err->kind != ERROR_NOT_FOUND)
        return r;
    if (!job || strcmp(job->id, id) != 0 || !caller_may_see(caller, job->caller.owner))
        return refuse(err, ERROR_NOT_FOUND, "there is no job \"%s\", or it is no longer kept", id);
    *ret = TAKE(job);
    return 0;
}

int job_check_stored(const struct job *job, struct error *err)
{
    if (!job->unstored)
        return 0;
    return refuse(err, ERROR_UNAVAILABLE,
                  "%s has ended, but the data directory cannot be written; "
                  "GET /jobs/%s will have it once there is room",
                  job->id, job->id);
}

static bool file_is_text(const json_t *file)
{
    return bytes_equal(json_bytes(json_object_get(file, "encoding")), bytes_of("utf8"));
}

static json_t *files_with_content(const struct job *job)
{
    json_t *files = json_array();
    struct bytes inlined = buffer_bytes(&job->artifacts[ARTIFACT_INLINE]);
    for (struct file_walk walk = file_walk_begin(job); file_walk_next(&walk);) {
        json_t *file = json_copy(walk.file);
        if (walk.artifact == ARTIFACT_INLINE) {
            struct bytes content = {inlined.data + walk.offset, walk.size};
            json_t *text = file_is_text(file) ? json_of_bytes(content) : json_of_base64(content);
            (void)json_object_set_new(file, "content", text);
        }
        (void)json_array_append_new(files, file);
    }
    return files;
}

static void add_output(json_t *view, const struct job *job)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        struct bytes text =
            job->ended ? artifacts_output(job, stream) : buffer_bytes(&job->so_far.output[stream]);
        /* It is UTF-8 already, and a running job cannot print while its lock is held. */
        (void)json_object_set_new_nocheck(view, stream_names[stream],
                                          json_stringn_nocheck(text.data, text.size));
    }
}

static void add_results_and_files(json_t *view, const struct job *job)
{
    (void)json_object_set_new(view, "results", job->ended ? artifacts_results(job) : json_array());
    (void)json_object_set_new(view, "files", job->ended ? files_with_content(job) : json_array());
}

int job_view(struct job *job, json_t **ret, struct error *err)
{
    LOCK(&job->lock);
    int r = job_check_stored(job, err);
    if (r >= 0)
        r = artifacts_load(job, err);
    if (r < 0)
        return r;

    /* The summary is copied member by member, so that the output and the results, which it lacks,
     * can be put where a reader expects them. */
    json_auto_t *summary = summary_now(job);
    json_t *view = json_object(), *value;
    const char *name;
    json_object_foreach(summary, name, value)
    {
        if (!strcmp(name, "stdout_truncated"))
            add_output(view, job);
        if (!strcmp(name, "files"))
            add_results_and_files(view, job);
        else
            (void)json_object_set_nocheck(view, name, value);
    }
    summary_complete_usage(view);
    *ret = view;
    return 0;
}

int64_t job_inline_size(struct job *job)
{
    LOCK(&job->lock);
    const struct buffer *so_far = job->so_far.output;
    return (int64_t)(job->ended ? artifacts_inline_size(job)
                                : so_far[STREAM_STDOUT].size + so_far[STREAM_STDERR].size);
}

int64_t job_unloaded_size(struct job *job)
{
    LOCK(&job->lock);
    return job->is_unloaded ? (int64_t)artifacts_inline_size(job) : 0;
}

void job_unload_output(struct job *job)
{
    LOCK(&job->lock);
    if (!job->ended || job->unstored || job->result_users)
        return;
    if (!job->pin.end) {
        job->pin = (struct pin){job->number, job->number + 1, job->number};
        retention_pin(&job->pin);
    }
    artifacts_unload(job);
}

/* Returns NULL once the request is only in the store. */
static json_t *request_in_memory(struct job *job)
{
    LOCK(&job->lock);
    if (job->body && job->defaults)
        return merge_bodies(job->defaults->body, job->body);
    return json_incref(job->body);
}

int job_request_bytes(struct job *job, int64_t *ret, struct error *err)
{
    json_auto_t *body = request_in_memory(job);
    if (!body)
        return store_job_request_size(job->number, job->batch, ret, err);
    *ret = (int64_t)json_dumpb(body, NULL, 0, JSON_COMPACT);
    return 0;
}

/* A merge takes null to mean absent, so it would drop the names of the job's own secrets. */
static json_t *merge_redacted(json_t *defaults, json_t *own)
{
    json_t *merged = merge_bodies(defaults, own), *env = json_object_get(own, "env"), *value;
    const char *name;
    json_object_foreach(env, name, value)
    {
        if (is_secret_variable(name))
            (void)json_object_set_new(json_object_get(merged, "env"), name, json_null());
    }
    return merged;
}

int job_read_request(struct job *job, json_t **ret, struct error *err)
{
    json_auto_t *body = request_in_memory(job);
    if (body) {
        *ret = without_secret_values(body);
        return 0;
    }
    json_auto_t *own = NULL;
    json_auto_t *defaults = NULL;
    int r = store_job_read_redacted_request(job->number, &own, err);
    if (r >= 0 && job->batch)
        r = store_batch_read_redacted_defaults(job->batch, &defaults, err);
    if (r >= 0)
        *ret = job->batch ? merge_redacted(defaults, own) : json_incref(own);
    return r;
}

static int find_file(struct job *job, const char *path, struct file_walk *walk, struct error *err)
{
    LOCK(&job->lock);
    if (!job->ended)
        return refuse(err, ERROR_CONFLICT, "the job has no files until it has ended");
    int r = job_check_stored(job, err);
    if (r < 0)
        return r;
    for (*walk = file_walk_begin(job); file_walk_next(walk);)
        if (bytes_equal(json_bytes(json_object_get(walk->file, "path")), bytes_of(path)))
            return 0;
    return refuse(err, ERROR_NOT_FOUND, "the job left no file \"%s\"; its `files` lists them",
                  path);
}

int job_open_file(struct job *job, const char *path, struct job_file *ret, struct error *err)
{
    struct file_walk walk;
    int r = find_file(job, path, &walk, err);
    if (r < 0)
        return r;
    int fd = store_job_open_artifact(job->number, walk.artifact, walk.offset, walk.size, err);
    if (fd < 0)
        return fd;
    *ret = (struct job_file){fd, (int64_t)walk.offset, (int64_t)walk.size,
                             media_type_of(path, file_is_text(walk.file))};
    return 0;
}
