#include "jobs/summary.h"

#include <signal.h>
#include <sys/param.h>

#include "base/alloc.h"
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

static json_t *describe_signal(int signal)
{
    auto_free char *name = signal ? signal_name(signal) : NULL;
    return json_of_text(name);
}

static json_t *describe_error(const struct outcome *outcome)
{
    const struct run_error *error = &outcome->error;
    if (outcome->status <= STATUS_SUCCEEDED)
        return json_null();
    const struct member members[] = {
        {"type", json_of_text(error->exception ? error->exception : status_names[outcome->status])},
        {"message", json_of_bytes(buffer_bytes(&error->message))},
        {"line", error->line ? json_integer(error->line) : json_null()},
        {"hint", error->hint ? json_of_text(error->hint) : NULL},
    };
    return object_of(members, COUNT_OF(members));
}

static json_t *describe_passed(const struct job *job, enum status status)
{
    return job->is_graded && status > STATUS_RUNNING ? json_boolean(job_has_passed(job))
                                                     : json_null();
}

static json_t *describe_mismatch(const struct mismatch *mismatch)
{
    if (!mismatch->line)
        return json_null();
    return json_pack("{s:I, s:o, s:o}", "line", (json_int_t)mismatch->line, "expected",
                     json_of_bytes(buffer_bytes(&mismatch->expected)), "got",
                     json_of_bytes(buffer_bytes(&mismatch->got)));
}

json_t *summary_of_denial(const struct counted_denial *denial)
{
    return json_pack("{s:s, s:s, s:I, s:s}", "kind", denial->kind, "target", denial->target,
                     "count", (json_int_t)denial->count, "hint", denial->hint);
}

static json_t *describe_denials(const struct denials *denials)
{
    json_t *list = json_array();
    for (size_t i = 0; i < denials->count; i++)
        (void)json_array_append_new(list, summary_of_denial(&denials->items[i]));
    return list;
}

static json_t *describe_connections(const struct outcome *outcome)
{
    json_t *list = json_array();
    for (size_t i = 0; i < outcome->connection_count; i++) {
        const struct destination *used = &outcome->connections[i];
        const struct member members[] = {
            {"host", json_of_text(used->host)},
            {"port", json_integer(used->port)},
            {"count", json_integer(used->count)},
            {"bytes_sent", json_integer(used->bytes_sent)},
            {"bytes_received", json_integer(used->bytes_received)},
        };
        (void)json_array_append_new(list, object_of(members, COUNT_OF(members)));
    }
    return list;
}

static json_t *describe_warnings(const struct warnings *warnings)
{
    json_t *list = json_array();
    for (size_t i = 0; i < warnings->count; i++)
        (void)json_array_append_new(list,
                                    json_pack("{s:s, s:o}", "code", warnings->items[i].code,
                                              "message", json_of_text(warnings->items[i].message)));
    return list;
}

static json_t *describe_usage(const struct job *job, struct moment moment)
{
    const struct usage *usage = &moment.outcome->usage;
    int64_t compile_us = moment.outcome->compile_us;
    int64_t left_queue = moment.started_at ? moment.started_at : moment.finished_at;
    int64_t queue_us = (left_queue ? left_queue : job_clock()) - job->created_at;
    bool runs = moment.status == STATUS_RUNNING;
    const struct member members[] = {
        {"queue_ms", json_of_duration(MAX(queue_us, 0))},
        {"wall_ms", json_of_duration(usage->wall_us)},
        {"cpu_ms", json_of_duration(usage->cpu_us)},
        {"cpu_wait_ms", json_of_duration(usage->cpu_wait_us)},
        {"tool_wait_ms", job->has_tools ? json_of_duration(usage->tool_wait_us) : NULL},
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
        {"owner", json_of_owner(job->caller.owner)},
        {"language", json_string_nocheck(job->language->name)},
        {"sha256", json_string_nocheck(job->sha256)},
        {"exit_code", exited ? json_integer(outcome->exit_code) : json_null()},
        {"signal", describe_signal(outcome->signal)},
        {"passed", describe_passed(job, moment.status)},
        {"mismatch", describe_mismatch(&outcome->mismatch)},
        {"stdout_truncated", json_boolean(outcome->truncated[STREAM_STDOUT])},
        {"stderr_truncated", json_boolean(outcome->truncated[STREAM_STDERR])},
        {"error", describe_error(outcome)},
        {"files", describe_files(outcome)},
        {"denials", describe_denials(&outcome->denials)},
        {"connections", describe_connections(outcome)},
        {"warnings", describe_warnings(&outcome->warnings)},
        {"usage", describe_usage(job, moment)},
        {"analysis", shared_or_null(job->verdict)},
        {"limits", json_of_limits(&job->limits)},
        {"environment", shared_or_null(job->environment)},
        {"session_id", shared_or_null(job->session_id)},
        {"node", json_of_text(config.node)},
        {"metadata", job->metadata ? json_incref(job->metadata) : json_object()},
        {"read_token", json_string_nocheck(job->read_token)},
        {"created_at", json_of_time(job->created_at)},
        {"started_at", json_of_time(moment.started_at)},
        {"finished_at", json_of_time(moment.finished_at)},
    };
    return object_of(members, COUNT_OF(members));
}

void summary_update_wait(json_t *summary, int64_t now)
{
    int64_t created_at = 0;
    if (json_member(summary, "started_at") ||
        !parse_timestamp(json_bytes(json_member(summary, "created_at")).data, &created_at))
        return;
    json_t *usage = json_copy(json_object_get(summary, "usage"));
    (void)json_object_set_new(usage, "queue_ms", json_of_duration(MAX(now - created_at, 0)));
    (void)json_object_set_new(summary, "usage", usage);
}

static json_t *describe_live(const struct job *job)
{
    return describe(job, (struct moment){job->status, &job->so_far, job->started_at});
}

json_t *summary_now(const struct job *job)
{
    if (job->ended)
        return json_incref(job->summary);
    if (!job->is_elsewhere)
        return describe_live(job);
    json_t *summary = json_copy(job->summary);
    summary_update_wait(summary, job_clock());
    return summary;
}

json_t *summary_of_unheld(const struct job *job)
{
    json_t *summary = describe_live(job);
    if (!job->started_at)
        (void)json_object_set_new(summary, "node", json_null());
    return summary;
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

void summary_abandon(struct job *job)
{
    json_t *summary = job->summary;
    (void)json_object_set_new(summary, "error", describe_error(&job->outcome));
    (void)json_object_set_new(summary, "status", json_string(status_names[job->outcome.status]));
    (void)json_object_set_new(summary, "passed", describe_passed(job, job->outcome.status));
    (void)json_object_set_new(summary, "finished_at", json_of_time(job->finished_at));
    (void)json_object_del(json_object_get(summary, "usage"), "memory_bytes");
    summary_update_wait(summary, job->finished_at);
}

static const char *text_at(const json_t *object, const char *key)
{
    return json_bytes(json_member(object, key)).data;
}

static int64_t integer_at(const json_t *object, const char *key)
{
    return json_integer_value(json_member(object, key));
}

static int64_t duration_at(const json_t *usage, const char *key)
{
    return (int64_t)(json_number_value(json_member(usage, key)) * 1000 + 0.5);
}

static int read_signal(const char *name)
{
    for (int signal = 1; *name && signal < NSIG; signal++) {
        auto_free char *known = signal_name(signal);
        if (!strcmp(name, known))
            return signal;
    }
    return 0;
}

static void read_error(const json_t *error, enum status status, struct run_error *ret)
{
    struct bytes message = json_bytes(json_member(error, "message"));
    buffer_add(&ret->message, message.data, message.size);
    ret->line = (int)integer_at(error, "line");
    if (strcmp(text_at(error, "type"), status_names[status]) != 0)
        ret->exception = xstrdup(text_at(error, "type"));
    if (json_member(error, "hint"))
        ret->hint = xstrdup(text_at(error, "hint"));
}

void summary_read(struct job *job)
{
    const json_t *summary = job->summary, *usage = json_member(summary, "usage");
    job->language = language_find(text_at(summary, "language"));
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        job->limits.of[limit] = integer_at(json_member(summary, "limits"), limit_names[limit]);

    struct outcome *outcome = &job->outcome;
    int status = name_index(status_names, text_at(summary, "status"));
    outcome->status = status < 0 ? STATUS_INTERRUPTED : (enum status)status;
    if (json_member(summary, "exit_code"))
        outcome->exit_code = (int)integer_at(summary, "exit_code");
    outcome->signal = read_signal(text_at(summary, "signal"));
    job->is_graded = json_member(summary, "passed") != NULL;
    outcome->output_matches = json_is_true(json_member(summary, "passed"));
    outcome->truncated[STREAM_STDOUT] = json_is_true(json_member(summary, "stdout_truncated"));
    outcome->truncated[STREAM_STDERR] = json_is_true(json_member(summary, "stderr_truncated"));
    outcome->usage = (struct usage){.wall_us = duration_at(usage, "wall_ms"),
                                    .cpu_us = duration_at(usage, "cpu_ms"),
                                    .cpu_wait_us = duration_at(usage, "cpu_wait_ms"),
                                    .tool_wait_us = duration_at(usage, "tool_wait_ms"),
                                    .peak_memory_bytes = integer_at(usage, "peak_memory_bytes")};
    outcome->compile_us = duration_at(usage, "compile_ms");
    if (json_member(summary, "error"))
        read_error(json_member(summary, "error"), outcome->status, &outcome->error);
    size_t i;
    const json_t *item;
    json_array_foreach(json_member(summary, "denials"), i, item)
    {
        denials_append(&outcome->denials,
                       (struct counted_denial){text_at(item, "kind"), (char *)text_at(item, "hint"),
                                               (char *)text_at(item, "target"),
                                               integer_at(item, "count")});
    }
    json_array_foreach(json_member(summary, "warnings"), i, item)
    {
        outcome_warn(outcome, text_at(item, "code"), "%s", text_at(item, "message"));
    }
}

void summary_complete(json_t *job)
{
    if (json_object_get(job, "denials") && !json_object_get(job, "connections"))
        (void)json_object_set_new(job, "connections", json_array());
    if (!json_object_get(job, "passed"))
        (void)json_object_set_new(job, "passed", json_null());
    if (!json_object_get(job, "node"))
        (void)json_object_set_new(job, "node", json_null());
    if (!json_object_get(job, "mismatch"))
        (void)json_object_set_new(job, "mismatch", json_null());
    json_t *usage = json_object_get(job, "usage");
    if (!usage || json_object_get(usage, "cpu_wait_ms"))
        return;
    /* Those releases charged all of a job's time to its timeout. */
    usage = json_copy(usage);
    (void)json_object_set_new(usage, "cpu_wait_ms", json_of_duration(0));
    (void)json_object_set_new(job, "usage", usage);
}
