/* Finding a job, and reading its view, its result, its request and its files. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/media.h"
#include "base/secret_variables.h"
#include "jobs/artifacts.h"
#include "jobs/history/records.h"
#include "jobs/output_order.h"
#include "jobs/result.h"
#include "jobs/shared/follow.h"
#include "jobs/summary.h"
#include "jobs/tool_calls.h"

static bool has_id(const struct job *job, const char *id)
{
    return !strcmp(job->id, id);
}

static bool has_uuid(const struct job *job, const char *uuid)
{
    return secrets_equal(job_uuid(job).text, uuid);
}

/* Leaves `*ret` NULL if there is no such job. An imported one may not have the number in its id. */
static int open_named(int64_t id_number, bool (*has_name)(const struct job *, const char *),
                      const char *name, struct job **ret, struct error *err)
{
    for (int64_t number = id_number, after = 0; number; after = number) {
        auto_job struct job *job = NULL;
        int r = records_open(number, &job, err);
        if (r < 0 && err->kind != ERROR_NOT_FOUND)
            return r;
        if (job && has_name(job, name)) {
            *ret = TAKE(job);
            return 0;
        }
        r = store_job_next_renumbered(id_number, after, &number, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int jobs_find(const struct caller *caller, const char *id, struct job **ret, struct error *err)
{
    auto_job struct job *job = NULL;
    int r = open_named(job_number_of(id), has_id, id, &job, err);
    if (r < 0)
        return r;
    if (!job || !caller_may_see(caller, job->caller.owner))
        return refuse(err, ERROR_NOT_FOUND, "there is no job \"%s\", or it is no longer kept", id);
    *ret = TAKE(job);
    return 0;
}

int jobs_find_by_uuid(const struct caller *caller, const char *uuid, struct job **ret,
                      struct error *err)
{
    auto_job struct job *job = NULL;
    int r = open_named(job_number_of_uuid(uuid), has_uuid, uuid, &job, err);
    if (r < 0)
        return r;
    if (!job || !caller_may_see(caller, job->caller.owner))
        return refuse(err, ERROR_NOT_FOUND, "there is no such job, or it is no longer kept");
    *ret = TAKE(job);
    return 0;
}

static int check_stored(const struct job *job, struct error *err)
{
    if (!job->unstored)
        return follow_check(job, err);
    if (job->lease)
        return refuse(err, ERROR_UNAVAILABLE,
                      "this replica is stopping, and could not store the end of %s", job->id);
    return refuse(err, ERROR_UNAVAILABLE,
                  "%s has ended, but the data directory cannot be written; "
                  "GET /jobs/%s will have it once there is room",
                  job->id, job->id);
}

static int load_output(struct job *job, struct error *err)
{
    int r = check_stored(job, err);
    return r < 0 ? r : artifacts_load(job, err);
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

static json_t *describe_extra(enum extra extra, struct bytes content)
{
    if (extra == EXTRA_TOOL_HISTORY)
        return json_loadb(content.data, content.size, 0, NULL);
    return extra == EXTRA_COMPILER ? json_of_bytes(content) : json_of_base64(content);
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
    for (int extra = 0; job->ended && extra < EXTRA_COUNT; extra++) {
        struct bytes content = artifacts_extra(job, extra);
        if (content.size)
            (void)json_object_set_new(view, extra_names[extra], describe_extra(extra, content));
    }
}

static void add_results_and_files(json_t *view, const struct job *job)
{
    json_t *results = job->ended ? artifacts_results(job) : json_array();
    json_t *order = job->ended ? output_order(job, json_array_size(results)) : NULL;
    (void)json_object_set_new(view, "results", results);
    if (order)
        (void)json_object_set_new(view, "output_order", order);
    (void)json_object_set_new(view, "files", job->ended ? files_with_content(job) : json_array());
}

int job_view(struct job *job, json_t **ret, struct error *err)
{
    LOCK(&job->lock);
    int r = load_output(job, err);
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
    (void)json_object_set_new_nocheck(view, "tool_calls", tool_calls_view(job));
    summary_complete(view);
    *ret = view;
    return 0;
}

static void set_results(struct job_result *result, json_t *results)
{
    result->owner_of_results = results;
    result->result_count = json_array_size(results);
    result->results = xcalloc(result->result_count, sizeof *result->results);
    for (size_t i = 0; i < result->result_count; i++) {
        struct rich_result *rich = &result->results[i];
        const char *media_type;
        json_t *content;
        json_object_foreach(json_array_get(results, i), media_type, content)
        {
            if (rich->form_count < RESULT_MAX_FORMS)
                rich->forms[rich->form_count++] =
                    (struct result_form){media_type, json_bytes(content)};
        }
    }
}

static void set_files(struct job_result *result, const struct job *job)
{
    result->files =
        xcalloc(json_array_size(json_member(job->summary, "files")), sizeof *result->files);
    for (struct file_walk walk = file_walk_begin(job); file_walk_next(&walk);)
        result->files[result->file_count++] =
            (struct result_file){json_text_member(walk.file, "path"), (int64_t)walk.size};
}

static void set_findings(struct job_result *result, const json_t *verdict)
{
    const json_t *findings = json_member(verdict, "findings");
    result->finding_count = json_array_size(findings);
    result->findings = xcalloc(result->finding_count, sizeof *result->findings);
    for (size_t i = 0; i < result->finding_count; i++) {
        const json_t *finding = json_array_get(findings, i);
        result->findings[i] =
            (struct result_finding){json_bytes(json_member(finding, "message")).data,
                                    (int)json_integer_value(json_member(finding, "line"))};
    }
}

int job_result(struct job *job, struct job_result *ret, struct error *err)
{
    LOCK(&job->lock);
    if (!job->ended)
        return refuse(err, ERROR_CONFLICT, "%s has not ended", job->id);
    int r = load_output(job, err);
    if (r < 0)
        return r;

    const struct outcome *outcome = &job->outcome;
    struct bytes errors = artifacts_output(job, STREAM_STDERR);
    *ret = (struct job_result){
        .job = job,
        .language = job->language,
        .limits = &job->limits,
        .is_session_call = job->session_id != NULL,
        .status = outcome->status,
        .exit_code = outcome->exit_code,
        .signal = outcome->signal,
        .output = {artifacts_output(job, STREAM_STDOUT), errors},
        .truncated = {outcome->truncated[STREAM_STDOUT], outcome->truncated[STREAM_STDERR]},
        .error = outcome->error,
        .denials = outcome->denials,
        .warnings = outcome->warnings,
        .usage = outcome->usage,
        .compile_us = outcome->compile_us,
        .passed = job_has_passed(job),
        .traceback = bytes_after(errors, artifacts_traceback_start(job)),
    };
    for (int extra = 0; extra < EXTRA_COUNT; extra++)
        ret->extras[extra] = artifacts_extra(job, extra);
    (void)parse_timestamp(json_bytes(json_member(job->summary, "finished_at")).data,
                          &ret->finished_at);
    set_results(ret, artifacts_results(job));
    set_files(ret, job);
    set_findings(ret, json_member(job->summary, "analysis"));
    job->result_users++;
    return 0;
}

void job_result_free(struct job_result *result)
{
    if (!result->job)
        return;
    free(result->results);
    free(result->files);
    free(result->findings);
    json_decref(result->owner_of_results);
    LOCK(&result->job->lock);
    result->job->result_users--;
}

int64_t job_inline_size(struct job *job)
{
    LOCK(&job->lock);
    const struct buffer *so_far = job->so_far.output;
    return (int64_t)(job->ended ? artifacts_inline_size(job)
                                : so_far[STREAM_STDOUT].size + so_far[STREAM_STDERR].size +
                                      tool_calls_size(job));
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
    int r = check_stored(job, err);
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
