#include "jobs/summary.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/media.h"
#include "base/text.h"

/* A job at one point of its life. */
struct moment {
    enum status status;
    const struct outcome *outcome;
    int64_t started_at, finished_at;
};

struct member {
    const char *name;
    json_t *value; /* taken over; NULL leaves the member out */
};

static json_t *object_of(const struct member *members, size_t count)
{
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++)
        if (members[i].value)
            (void)json_object_set_new_nocheck(object, members[i].name, members[i].value);
    return object;
}

static json_t *shared_or_null(json_t *value)
{
    return value ? json_incref(value) : json_null();
}

static json_t *describe_files(const struct outcome *outcome)
{
    json_t *files = json_array();
    for (size_t i = 0; i < outcome->file_count; i++) {
        const struct output_file *file = &outcome->files[i];
        struct bytes content = buffer_bytes(&file->content);
        bool is_text = !memchr(content.data, '\0', content.size) && utf8_is_valid(content);
        const struct member members[] = {
            {"path", json_of_text(file->path)},
            {"size", json_integer((json_int_t)content.size)},
            {"media_type", json_string(media_type_of(file->path, is_text))},
            {"encoding", json_string(is_text ? "utf8" : "base64")},
        };
        (void)json_array_append_new(files, object_of(members, COUNT_OF(members)));
    }
    return files;
}

static json_t *describe_usage(const struct job *job, struct moment moment)
{
    const struct usage *usage = &moment.outcome->usage;
    int64_t compile_us = moment.outcome->compile_us;
    int64_t left_queue = moment.started_at ? moment.started_at : moment.finished_at;
    int64_t queue_us = (left_queue ? left_queue : wall_us()) - job->created_at;
    bool runs = moment.status == STATUS_RUNNING;
    const struct member members[] = {
        {"queue_ms", json_of_duration(MAX(queue_us, 0))},
        {"wall_ms", json_of_duration(usage->wall_us)},
        {"cpu_ms", json_of_duration(usage->cpu_us)},
        {"cpu_wait_ms", json_of_duration(usage->cpu_wait_us)},
        {"peak_memory_bytes", json_integer(usage->peak_memory_bytes)},
        {"memory_bytes", runs ? json_integer(usage->memory_bytes) : NULL},
        {"compile_ms", compile_us ? json_of_duration(compile_us) : NULL},
    };
    return object_of(members, COUNT_OF(members));
}

static json_t *describe(const struct job *job, struct moment moment)
{
    const struct outcome *outcome = moment.outcome;
    bool exited = outcome->exit_code != NO_EXIT_CODE;
    const struct member members[] = {
        {"id", json_string_nocheck(job->id)},
        {"status", json_string_nocheck(status_names[moment.status])},
        {"language", json_string_nocheck(job->language->name)},
        {"sha256", json_string_nocheck(job->sha256)},
        {"exit_code", exited ? json_integer(outcome->exit_code) : json_null()},
        {"signal", json_of_signal(outcome->signal)},
        {"stdout_truncated", json_boolean(outcome->truncated[STREAM_STDOUT])},
        {"stderr_truncated", json_boolean(outcome->truncated[STREAM_STDERR])},
        {"error", shared_or_null(outcome->error)},
        {"files", describe_files(outcome)},
        {"denials", json_copy(outcome->denials)},
        {"warnings", json_copy(outcome->warnings)},
        {"usage", describe_usage(job, moment)},
        {"analysis", shared_or_null(job->verdict)},
        {"limits", json_of_limits(&job->limits)},
        {"environment", shared_or_null(job->environment)},
        {"session_id", shared_or_null(job->session_id)},
        {"metadata", job->metadata ? json_incref(job->metadata) : json_object()},
        {"read_token", json_string_nocheck(job->read_token)},
        {"created_at", json_of_time(job->created_at)},
        {"started_at", json_of_time(moment.started_at)},
        {"finished_at", json_of_time(moment.finished_at)},
    };
    return object_of(members, COUNT_OF(members));
}

json_t *summary_now(const struct job *job)
{
    if (job->ended)
        return json_incref(job->summary);
    return describe(job, (struct moment){job->status, &job->so_far, job->started_at});
}

json_t *summary_at_end(const struct job *job)
{
    const struct outcome *outcome = &job->outcome;
    return describe(job,
                    (struct moment){outcome->status, outcome, job->started_at, job->finished_at});
}

json_t *summary_at_start(const struct job *job, int64_t started_at)
{
    return describe(job, (struct moment){STATUS_RUNNING, &job->so_far, started_at});
}

void summary_abandon(json_t *summary, enum status status, const char *why, int64_t finished_at)
{
    struct outcome outcome;
    outcome_init(&outcome);
    outcome_fail(&outcome, status, "%s", why);
    (void)json_object_set(summary, "error", outcome.error);
    outcome_free(&outcome);
    (void)json_object_set_new(summary, "status", json_string(status_names[status]));
    (void)json_object_set_new(summary, "finished_at", json_of_time(finished_at));
    (void)json_object_del(json_object_get(summary, "usage"), "memory_bytes");
}

void summary_complete_usage(json_t *job)
{
    json_t *usage = json_object_get(job, "usage");
    if (!usage || json_object_get(usage, "cpu_wait_ms"))
        return;
    /* Those releases charged all of a job's time to its timeout. */
    usage = json_copy(usage);
    (void)json_object_set_new(usage, "cpu_wait_ms", json_of_duration(0));
    (void)json_object_set_new(job, "usage", usage);
}
