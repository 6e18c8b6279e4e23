/* The protocol of dify-sandbox, which runs Dify's code and template nodes. */
#include "api/compat/job_report.h"
#include "api/compat/one_shot.h"
#include "api/http/replicas/languages.h"
#include "api/http/routing/route.h"
#include "base/json.h"
#include "schema/fields.h"

enum { KILLED_EXIT_CODE = -1 };

static const char wrapper_context[] =
    "A node of a Dify workflow. Dify wraps the author's main function or template in code that "
    "decodes the node's inputs from base64 literals, and prints the result between <<RESULT>> "
    "marks.";

/* Dify sends nothing but code, so all else is for the operator to change. */
static const struct advice advice = {
    .topics[ADVICE_INPUT] = "Fetch the data in an earlier node, and pass it as an input variable.",
};

static int respond_envelope(struct request *request, unsigned status, int code, const char *message,
                            json_t *data)
{
    return respond_json(request, status,
                        json_pack("{s:i, s:o, s:o?}", "code", code, "message",
                                  json_of_text(message), "data", data));
}

/* Dify shows the message to its user only if the status is 200, so every error that a workflow
 * can cause has that status. */
static void render_error(struct request *request, const struct error *err)
{
    static const struct {
        unsigned status;
        int code;
    } special[] = {
        [ERROR_INTERNAL] = {200, -500},
        [ERROR_INVALID_JSON] = {200, -400},
        [ERROR_INVALID_REQUEST] = {200, -400},
        [ERROR_TOO_LARGE] = {200, -400},
        [ERROR_BUSY] = {503, -503},
        [ERROR_UNAVAILABLE] = {503, -503},
    };
    unsigned status = special[err->kind].status;
    int code = special[err->kind].code;
    if (!status || !strcmp(err->field, "language")) {
        status = http_status_of(err->kind);
        code = -(int)status;
    }
    (void)respond_envelope(request, status, code, err->message, NULL);
}

/* Dify fails the node, and shows this text, unless it is empty. */
static json_t *describe_failure(const struct job_result *job)
{
    enum status status = job->status;
    auto_buffer struct buffer text = {0};
    if (status == STATUS_FAILED) {
        buffer_format(&text, "The program exited with code %d.\n", report_exit_code(job));
    } else {
        buffer_add_text(&text, status == STATUS_TIMEOUT ? "error: timeout\n" : "");
        report_add_error(&text, job, &advice);
    }
    report_add_truncation(&text, job);
    if (text.size) {
        report_add_denials(&text, job, &advice);
        report_add_line(&text, job->output[STREAM_STDERR]);
    }
    return json_of_bytes(buffer_bytes(&text));
}

static json_t *describe_run(const struct job_result *job)
{
    struct bytes printed = job->output[STREAM_STDERR];
    auto_buffer struct buffer errors = {0};
    buffer_add(&errors, printed.data, printed.size);
    report_add_denials(&errors, job, &advice);

    bool ended_by_itself = job->status == STATUS_FAILED ||
                           (job->status == STATUS_SUCCEEDED && !report_is_truncated(job));
    return json_pack("{s:o, s:o, s:o, s:i}", "stdout", json_of_bytes(job->output[STREAM_STDOUT]),
                     "stderr", json_of_bytes(buffer_bytes(&errors)), "error", describe_failure(job),
                     "exit_code", ended_by_itself ? report_exit_code(job) : KILLED_EXIT_CODE);
}

/* `enable_network` is always true, so it says nothing of the program. `preload` only warms jinja2,
 * and dify-sandbox discards it too. */
static int read_run(struct request *request, struct job_request *asked, struct error *err)
{
    json_auto_t *body = NULL;
    int r = body_object(request, &body, err);
    struct fields fields = {body};
    struct program *program = &asked->program;
    if (r >= 0)
        r = one_shot_read_language(fields, "dify", NULL, &program->language, err);
    if (r >= 0)
        r = field_require(fields, "code", err);
    if (r >= 0)
        r = field_bytes(fields, "code", &program->code, err);
    if (r < 0)
        return pass_on_for_protocol(request, "dify", body, r, err);
    if (program->code.size > MAX_CODE_BYTES)
        return refuse(err, ERROR_TOO_LARGE,
                      "The node's code and its inputs, in base64, are %zu bytes together, and the "
                      "most is %d; give the node less input",
                      program->code.size, MAX_CODE_BYTES);
    asked->context = bytes_of(wrapper_context);
    r = job_request_finish(asked, err);
    return r < 0 ? pass_on_for_protocol(request, "dify", body, r, err) : r;
}

static int post_run(struct request *request, struct error *err)
{
    auto_request struct job_request *asked = one_shot_request(request, "dify");
    auto_one_shot struct one_shot run = {0};
    int r = read_run(request, asked, err);
    if (r >= 0)
        r = one_shot_run(request, TAKE(asked), false, &run, err);
    return r < 0 ? r : respond_envelope(request, 200, 0, "success", describe_run(&run.result));
}

/* Only a sandbox can tell what a program will find. */
static const char list_packages[] =
    "import json\n"
    "from importlib.metadata import distributions\n"
    "found = {each.name: each.version for each in distributions() if each.name}\n"
    "print(json.dumps([{'name': name, 'version': found[name]} for name in sorted(found)]))\n";

static int get_dependencies(struct request *request, struct error *err)
{
    const char *language = request_parameter(request, "language");
    if (!language || strcmp(language, "python3") != 0)
        return refuse_field(err, "language", "expected python3");
    auto_request struct job_request *asked = one_shot_request(request, "dify");
    asked->program.code = bytes_of(list_packages);
    auto_one_shot struct one_shot run = {0};
    int r = job_request_finish(asked, err);
    if (r >= 0)
        r = one_shot_run(request, TAKE(asked), false, &run, err);
    if (r < 0)
        return r;
    struct bytes printed = run.result.output[STREAM_STDOUT];
    json_t *packages = json_loadb(printed.data, printed.size, 0, NULL);
    if (!packages)
        return fail(err, 0, "%s could not list Python's packages", job_id(run.job));
    return respond_envelope(request, 200, 0, "success",
                            json_pack("{s:o}", "dependencies", packages));
}

static int refuse_installing(struct request *request, struct error *err)
{
    (void)request;
    return refuse(err, ERROR_INVALID_REQUEST,
                  "Cordon does not install packages through this route; install them for the "
                  "Python that --python names");
}

static const struct protocol dify_protocol = {.prefix = "/v1/sandbox",
                                              .render_error = render_error};

static const struct route routes[] = {
    {"POST", "/v1/sandbox/run", ACCESS_KEY, post_run, .is_tried_here_first = true},
    {"GET", "/v1/sandbox/dependencies", ACCESS_KEY, get_dependencies},
    {"POST", "/v1/sandbox/dependencies/update", ACCESS_KEY, refuse_installing},
    {"GET", "/v1/sandbox/dependencies/refresh", ACCESS_KEY, refuse_installing},
};
ROUTES(routes, dify_protocol);
