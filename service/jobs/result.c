#include "jobs/result.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "jobs/artifacts.h"

static void add_results(struct job_result *result, json_t *results)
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

static void add_files(struct job_result *result, const struct job *job)
{
    result->files =
        xcalloc(json_array_size(json_member(job->summary, "files")), sizeof *result->files);
    for (struct file_walk walk = file_walk_begin(job); file_walk_next(&walk);)
        result->files[result->file_count++] =
            (struct result_file){json_text_member(walk.file, "path"), (int64_t)walk.size};
}

static void add_findings(struct job_result *result, const json_t *verdict)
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
    int r = job_check_stored(job, err);
    if (r >= 0)
        r = artifacts_load(job, err);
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
        .traceback = bytes_after(errors, artifacts_traceback_start(job)),
    };
    add_results(ret, artifacts_results(job));
    add_files(ret, job);
    add_findings(ret, json_member(job->summary, "analysis"));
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
