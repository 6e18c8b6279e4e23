/* SandboxFusion's /run_code, as its own client and verl's reward workers call it. */
#include <math.h>
#include <sys/param.h>

#include "api/compat/job_report.h"
#include "api/compat/one_shot.h"
#include "api/http/replicas/languages.h"
#include "api/http/routing/route.h"
#include "base/json.h"

enum { DEFAULT_TIMEOUT_S = 10, MAX_FETCHES = 10000 };

/* The tests travel as a file, which the analysis reads too. */
#define PYTEST_FILE "test_main.py"
static const char pytest_launcher[] =
    "import pytest\n"
    "raise SystemExit(pytest.main(['-p', 'no:cacheprovider', '" PYTEST_FILE "']))\n";

/* What a request says beyond its job. */
struct fusion_request {
    json_t *fetches; /* It maps each name in `fetch_files` to a path under /workspace. */
    json_t *inputs;  /* It maps those paths to the base64 that was sent for them, or to null. */
    bool is_compiled, is_pytest;
};

static void fusion_request_free(struct fusion_request *fusion)
{
    json_decref(fusion->fetches);
    json_decref(fusion->inputs);
}

static int read_fetches(struct fields sent, struct fusion_request *fusion, struct error *err)
{
    json_t *names = NULL;
    int r = field_array(sent, "fetch_files", &names, err);
    if (r >= 0)
        r = expect_count(json_array_size(names), MAX_FETCHES, "paths", "fetch_files", err);
    for (size_t i = 0; r >= 0 && i < json_array_size(names); i++) {
        const json_t *name = json_array_get(names, i);
        struct field_name field = field_element("fetch_files", i);
        auto_free char *path = NULL;
        r = expect_text(name, field.text, err);
        if (r >= 0)
            r = workspace_path(json_string_value(name), field.text, &path, err);
        if (r < 0)
            return r;
        (void)json_object_set_new(fusion->fetches, json_string_value(name), json_string(path));
        (void)json_object_set_new(fusion->inputs, path, json_null());
    }
    return r;
}

/* A job normally keeps only the files that it changed, which would not tell an unchanged file from
 * a deleted one. So it is asked to keep the inputs that are to be fetched, too. */
static void add_file(struct job_request *asked, const struct fusion_request *fusion,
                     const char *path, struct bytes content)
{
    job_request_add_file(asked, path, content)->always_returned =
        json_object_get(fusion->inputs, path) != NULL;
}

static int read_files(struct fields sent, struct job_request *asked, struct fusion_request *fusion,
                      struct error *err)
{
    json_t *files = NULL, *encoded;
    int r = field_object(sent, "files", &files, err);
    const char *name;
    json_object_foreach(files, name, encoded)
    {
        if (json_is_null(encoded))
            continue;
        auto_free char *path = NULL;
        struct bytes content = {0};
        r = workspace_path(name, "files", &path, err);
        if (r >= 0)
            r = field_base64((struct fields){files, "files"}, name, &asked->storage, &content, err);
        if (r < 0)
            return r;
        add_file(asked, fusion, path, content);
        if (json_object_get(fusion->inputs, path))
            (void)json_object_set(fusion->inputs, path, encoded);
    }
    (void)json_object_clear(files); /* They can be large, and have now been decoded. */
    return r;
}

static int read_code(struct fields sent, struct job_request *asked, struct fusion_request *fusion,
                     struct error *err)
{
    struct program *program = &asked->program;
    int r = field_require(sent, "code", err);
    if (r >= 0)
        r = field_bytes(sent, "code", &program->code, err);
    if (r >= 0)
        r = one_shot_read_language(sent, "sandbox_fusion", "pytest", &program->language, err);
    if (r < 0)
        return r;
    program->large_stack = true;
    language_add_protocol_args(program->language, "sandbox_fusion", &program->compile_args);
    fusion->is_compiled = program->language->compile.count > 0;
    fusion->is_pytest = !strcmp(json_text_member(sent.object, "language"), "pytest");
    if (fusion->is_pytest) {
        add_file(asked, fusion, PYTEST_FILE, program->code);
        program->code = bytes_of(pytest_launcher);
    }
    return 0;
}

static int read_number(struct fields sent, const char *name, double *value, struct error *err)
{
    const json_t *member = json_member(sent.object, name);
    if (member && !json_is_number(member))
        return refuse_value(err, name, "a number", member);
    if (member)
        *value = json_number_value(member);
    return 0;
}

/* Trainers ask for the same generous limits for every sample, and would score a refusal as a wrong
 * answer. Within the operator's ceiling, nearly every program ends as it would have. */
static void set_clamped(struct limits *limits, enum limit limit, double wanted)
{
    double min = (double)limit_range(limit).min, max = (double)config.max_limits.of[limit];
    limits->of[limit] = lround(MIN(MAX(wanted, min), max));
}

/* `compile_timeout` is not read: the compiler has limits of its own, and builds are shared. */
static int read_limits(struct fields sent, struct limits *limits, struct error *err)
{
    double seconds = DEFAULT_TIMEOUT_S, memory_mb = -1;
    int r = read_number(sent, "run_timeout", &seconds, err);
    if (r >= 0)
        r = read_number(sent, "memory_limit_MB", &memory_mb, err);
    if (r < 0)
        return r;
    if (seconds <= 0)
        return refuse_value(err, "run_timeout", "more than 0 seconds",
                            json_object_get(sent.object, "run_timeout"));
    set_clamped(limits, LIMIT_TIMEOUT_MS, seconds * 1000);
    if (memory_mb > 0)
        set_clamped(limits, LIMIT_MEMORY_MB, memory_mb);
    return 0;
}

static int read_request(struct request *request, struct job_request *asked,
                        struct fusion_request *fusion, struct error *err)
{
    json_auto_t *body = NULL;
    int r = body_object(request, &body, err);
    struct fields sent = {body};
    if (r >= 0)
        r = read_fetches(sent, fusion, err);
    if (r >= 0)
        r = read_files(sent, asked, fusion, err);
    if (r >= 0)
        r = read_code(sent, asked, fusion, err);
    if (r >= 0)
        r = read_limits(sent, &asked->program.limits, err);
    if (r >= 0)
        r = field_bytes(sent, "stdin", &asked->program.input, err);
    asked->program.line_buffered = false;
    if (r >= 0)
        r = job_request_finish(asked, err);
    return r < 0 ? pass_on_for_protocol(request, "sandbox_fusion", body, r, err) : r;
}

static const struct advice advice = {
    .limits[LIMIT_TIMEOUT_MS] =
        "Raise run_timeout to give it more, up to the service's --max-limit.",
    .limits[LIMIT_MEMORY_MB] =
        "Raise memory_limit_MB to give it more, up to the service's --max-limit.",
    .topics[ADVICE_INPUT] = "Fetch the data first, and send it in `files` or `stdin`.",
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

static double seconds_of(int64_t us)
{
    return (double)us / 1e6;
}

static bool has_passed(const struct job_result *job)
{
    return job->status == STATUS_SUCCEEDED && !report_is_truncated(job);
}

/* Adds what the program's own output does not tell. */
static void add_explanation(struct buffer *out, const struct job_result *job)
{
    enum status status = job->status;
    bool explains_itself =
        status == STATUS_COMPILE_ERROR || (status == STATUS_FAILED && !job->signal);
    if (!explains_itself)
        report_add_error(out, job, &advice);
    report_add_truncation(out, job);
    report_add_denials(out, job, &advice);
}

static json_t *describe_compilation(const struct job_result *job)
{
    bool failed = job->status == STATUS_COMPILE_ERROR;
    return json_pack("{s:s, s:f, s:i, s:s, s:o}", "status", "Finished", "execution_time",
                     seconds_of(job->compile_us), "return_code", failed ? report_exit_code(job) : 0,
                     "stdout", "", "stderr",
                     failed ? json_of_bytes(job->output[STREAM_STDERR]) : json_string(""));
}

/* Callers judge by `return_code`, and show a model `stdout` and `stderr` alone. */
static json_t *describe_run(const struct job_result *job)
{
    bool timed_out = job->status == STATUS_TIMEOUT;
    struct bytes printed = job->output[STREAM_STDERR];
    auto_buffer struct buffer errors = {0};
    buffer_add(&errors, printed.data, printed.size);
    int code = report_exit_code(job);
    if (!has_passed(job) && !timed_out) {
        add_explanation(&errors, job);
        code = code ? code : 1;
    }
    return json_pack(
        "{s:s, s:f, s:f, s:o?, s:o, s:o}", "status", timed_out ? "TimeLimitExceeded" : "Finished",
        "execution_time", seconds_of(job->usage.wall_us), "cpu_time", seconds_of(job->usage.cpu_us),
        "return_code", timed_out ? NULL : json_integer(code), "stdout",
        json_of_bytes(job->output[STREAM_STDOUT]), "stderr", json_of_bytes(buffer_bytes(&errors)));
}

/* Takes over `files`. */
static json_t *describe(const struct job_result *job, const struct fusion_request *fusion,
                        json_t *files)
{
    bool fetches_files = json_object_size(fusion->fetches) > 0;
    enum status status = job->status;
    bool is_fault = status == STATUS_INTERRUPTED || status == STATUS_CANCELLED;
    bool compiled = fusion->is_compiled && !is_fault && status != STATUS_BLOCKED;
    bool ran = !is_fault && status != STATUS_COMPILE_ERROR;
    const char *verdict = has_passed(job) ? "Success" : "Failed";
    auto_buffer struct buffer message = {0};
    add_explanation(&message, job);
    for (size_t i = 0; fetches_files && i < job->warnings.count; i++)
        if (!strcmp(job->warnings.items[i].code, "files_omitted"))
            report_add_line(&message, bytes_of(job->warnings.items[i].message));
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

/* Gives NULL for a file that is not there. */
static int fetch_file(struct request *request, const struct one_shot *run, const json_t *inputs,
                      const char *path, json_t **ret, struct error *err)
{
    enum status status = run->result.status;
    if (status == STATUS_BLOCKED || status == STATUS_COMPILE_ERROR) {
        /* The program never started, so the files are as they were sent. */
        *ret = json_incref(json_member(inputs, path));
        return body_hold(request, (int64_t)json_string_length(*ret), err);
    }
    int r = read_output_file(request, run->job, path, ret, err);
    return r < 0 && err->kind == ERROR_NOT_FOUND ? 0 : r;
}

static int fetch_files(struct request *request, const struct one_shot *run,
                       const struct fusion_request *fusion, json_t *files, struct error *err)
{
    const char *name;
    json_t *path;
    json_object_foreach(fusion->fetches, name, path)
    {
        json_auto_t *content = NULL;
        int r = fetch_file(request, run, fusion->inputs, json_string_value(path), &content, err);
        if (r < 0)
            return r;
        if (content)
            (void)json_object_set(files, name, content);
    }
    return 0;
}

/* The first line of the launcher imports pytest. */
static bool lacks_pytest(const struct job_result *job)
{
    const char *exception = job->error.exception;
    return exception && !strcmp(exception, "ModuleNotFoundError") && job->error.line == 1;
}

static int post_run_code(struct request *request, struct error *err)
{
    __attribute__((cleanup(fusion_request_free))) struct fusion_request fusion = {json_object(),
                                                                                  json_object()};
    auto_request struct job_request *asked = one_shot_request(request, "sandbox-fusion");
    auto_one_shot struct one_shot run = {0};
    int r = read_request(request, asked, &fusion, err);
    if (r >= 0)
        r = one_shot_run(request, TAKE(asked), true, &run, err);
    if (r < 0)
        return r;
    if (fusion.is_pytest && lacks_pytest(&run.result))
        return refuse_field(err, "language",
                            "pytest is not installed for the service's Python; on Debian and "
                            "Ubuntu the package is python3-pytest");

    json_auto_t *files = json_object();
    r = fetch_files(request, &run, &fusion, files, err);
    if (r < 0)
        return r;
    return respond_json(request, 200, describe(&run.result, &fusion, json_incref(files)));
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
    {"POST", "/run_code", ACCESS_KEY, post_run_code, .is_tried_here_first = true},
    {"GET", "/v1/ping", ACCESS_PUBLIC, get_ping},
    {"POST", "/run_jupyter", ACCESS_KEY, answer_unsupported},
    {"POST", "/get_prompts", ACCESS_KEY, answer_unsupported},
    {"POST", "/get_prompt_by_id", ACCESS_KEY, answer_unsupported},
    {"POST", "/submit", ACCESS_KEY, answer_unsupported},
};
ROUTES(routes, fusion_protocol);
