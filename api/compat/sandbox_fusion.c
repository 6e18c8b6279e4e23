/* SandboxFusion's /run_code, as its own client and verl's reward workers call it. */
#include "api/compat/job_report.h"
#include "api/compat/one_shot.h"
#include "api/compat/sandbox_fusion_request.h"
#include "api/http/route.h"
#include "base/json.h"

static const struct limit_advice advice = {
    .time = "Raise run_timeout to give it more, up to the service's --max-limit.",
    .memory = "Raise memory_limit_MB to give it more, up to the service's --max-limit.",
};

static int respond_detail(struct request *request, unsigned status, const char *detail)
{
    return respond_json(request, status, json_pack("{s:o}", "detail", json_of_text(detail)));
}

static void render_error(struct request *request, const struct error *err)
{
    unsigned status = http_status_of(err->kind);
    /* verl tries again after a 504 alone, and scores any other status as a failed test. */
    if (err->kind == ERROR_BUSY || err->kind == ERROR_UNAVAILABLE)
        status = 504;
    (void)respond_detail(request, status == 400 ? 422 : status, err->message);
}

static double seconds_of(const json_t *job, const char *usage)
{
    return json_number_value(json_object_get(json_object_get(job, "usage"), usage)) / 1000;
}

static bool has_passed(const json_t *job)
{
    return report_status(job) == STATUS_SUCCEEDED && !report_is_truncated(job);
}

/* What the program's own output does not tell. */
static void add_explanation(struct buffer *out, const json_t *job)
{
    enum status status = report_status(job);
    bool explains_itself =
        status == STATUS_COMPILE_ERROR || (status == STATUS_FAILED && !json_member(job, "signal"));
    if (!explains_itself)
        report_add_ending(out, job, &advice);
    report_add_truncation(out, job);
    report_add_denials(out, job);
}

static json_t *describe_compilation(const json_t *job)
{
    bool failed = report_status(job) == STATUS_COMPILE_ERROR;
    return json_pack("{s:s, s:f, s:i, s:s, s:o}", "status", "Finished", "execution_time",
                     seconds_of(job, "compile_ms"), "return_code",
                     failed ? report_exit_code(job) : 0, "stdout", "", "stderr",
                     failed ? json_incref(json_object_get(job, "stderr")) : json_string(""));
}

/* Callers judge by `return_code`, and show a model `stdout` and `stderr` alone. */
static json_t *describe_run(const json_t *job)
{
    bool timed_out = report_status(job) == STATUS_TIMEOUT;
    struct bytes printed = json_bytes(json_object_get(job, "stderr"));
    auto_buffer struct buffer errors = {0};
    buffer_add(&errors, printed.data, printed.size);
    int code = report_exit_code(job);
    if (!has_passed(job) && !timed_out) {
        add_explanation(&errors, job);
        code = code ? code : 1;
    }
    return json_pack(
        "{s:s, s:f, s:f, s:o?, s:O, s:o}", "status", timed_out ? "TimeLimitExceeded" : "Finished",
        "execution_time", seconds_of(job, "wall_ms"), "cpu_time", seconds_of(job, "cpu_ms"),
        "return_code", timed_out ? NULL : json_integer(code), "stdout",
        json_object_get(job, "stdout"), "stderr", json_of_bytes(buffer_bytes(&errors)));
}

/* Takes over `files`. */
static json_t *describe(const json_t *job, bool is_compiled, json_t *files)
{
    enum status status = report_status(job);
    bool is_fault = status == STATUS_INTERRUPTED || status == STATUS_CANCELLED;
    bool compiled = is_compiled && !is_fault && status != STATUS_BLOCKED;
    bool ran = !is_fault && status != STATUS_COMPILE_ERROR;
    const char *verdict = has_passed(job) ? "Success" : "Failed";
    auto_buffer struct buffer message = {0};
    add_explanation(&message, job);
    return json_pack(
        "{s:s, s:o, s:o?, s:o?, s:o, s:o}", "status", is_fault ? "SandboxError" : verdict,
        "message", json_of_bytes(buffer_bytes(&message)), "compile_result",
        compiled ? describe_compilation(job) : NULL, "run_result", ran ? describe_run(job) : NULL,
        "executor_pod_name", json_of_text(config.node && *config.node ? config.node : NULL),
        "files", files);
}

static int read_output_file(struct request *request, struct job *job, const char *path,
                            json_t **ret, struct error *err)
{
    struct job_file file;
    int r = job_open_file(job, path, &file, err);
    if (r < 0)
        return r;
    auto_close int fd = file.fd;
    r = body_hold(request, file.size, err);
    if (r < 0)
        return r;
    auto_buffer struct buffer content = {0};
    char *room = buffer_reserve(&content, (size_t)file.size);
    if (pread(fd, room, (size_t)file.size, file.offset) != file.size)
        return fail(err, EIO, "cannot read a file of %s", job_id(job));
    *ret = json_of_base64((struct bytes){room, (size_t)file.size});
    return 0;
}

/* A job keeps only the files that it changed: any other is as it was sent, if it was. */
static int fetch_file(struct request *request, struct job *job, const json_t *inputs,
                      const char *path, json_t **ret, struct error *err)
{
    int r = read_output_file(request, job, path, ret, err);
    if (r >= 0 || err->kind != ERROR_NOT_FOUND)
        return r;
    *ret = json_incref(json_object_get(inputs, path));
    return body_hold(request, (int64_t)json_string_length(*ret), err);
}

static int fetch_files(struct request *request, struct job *job, const struct fusion_request *asked,
                       json_t *files, struct error *err)
{
    const char *name;
    json_t *path;
    json_object_foreach(asked->fetches, name, path)
    {
        json_auto_t *content = NULL;
        int r = fetch_file(request, job, asked->inputs, json_string_value(path), &content, err);
        if (r < 0)
            return r;
        if (content)
            (void)json_object_set(files, name, content);
    }
    return 0;
}

static int post_run_code(struct request *request, struct error *err)
{
    json_auto_t *sent = NULL;
    __attribute__((cleanup(fusion_request_free))) struct fusion_request asked = {0};
    auto_one_shot struct one_shot run = {0};
    int r = body_object(request, &sent, err);
    if (r >= 0)
        r = fusion_request_parse(sent, &asked, err);
    if (r >= 0)
        r = one_shot_run(request, "sandbox-fusion", asked.body, true, &run, err);
    if (r < 0)
        return r;
    if (asked.is_pytest && fusion_lacks_pytest(run.view))
        return refuse_field(err, "language",
                            "pytest is not installed for the service's Python; on Debian and "
                            "Ubuntu the package is python3-pytest");

    json_auto_t *files = json_object();
    r = fetch_files(request, run.job, &asked, files, err);
    if (r < 0)
        return r;
    return respond_json(request, 200, describe(run.view, asked.is_compiled, json_incref(files)));
}

static int get_ping(struct request *request, struct error *err)
{
    (void)err;
    return respond_bytes(request, 200, "application/json", bytes_of("\"pong\""));
}

static int answer_unsupported(struct request *request, struct error *err)
{
    (void)err;
    return respond_detail(request, 501,
                          "Of SandboxFusion's routes, Cordon serves /run_code alone: it has no "
                          "data sets, and runs notebook cells through /sessions");
}

static const struct protocol fusion_protocol = {.prefix = "/run_code",
                                                .render_error = render_error};

static const struct route routes[] = {
    {"POST", "/run_code", ACCESS_KEY, post_run_code},
    {"GET", "/v1/ping", ACCESS_PUBLIC, get_ping},
    {"POST", "/run_jupyter", ACCESS_KEY, answer_unsupported},
    {"POST", "/get_prompts", ACCESS_KEY, answer_unsupported},
    {"POST", "/get_prompt_by_id", ACCESS_KEY, answer_unsupported},
    {"POST", "/submit", ACCESS_KEY, answer_unsupported},
};
ROUTES(routes, fusion_protocol);
