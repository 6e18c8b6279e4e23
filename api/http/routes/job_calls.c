#include "api/http/routes/job_calls.h"

#include <sys/param.h>

#include "analysis/analysis.h"
#include "api/http/replicas/languages.h"
#include "api/http/routes/program_body.h"
#include "api/http/routing/access.h"
#include "api/http/server/body.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

enum { MAX_IDEMPOTENCY_KEY_BYTES = 255 };

int read_job_request(struct request *request, enum request_use use, const struct limits *defaults,
                     struct job_request **ret, struct error *err)
{
    json_auto_t *body = NULL;
    int r = body_program(request, &body, err);
    if (r < 0)
        return r;
    r = job_request_parse(body, use, &request->caller, defaults, ret, err);
    return r < 0 && use != REQUEST_SESSION_CALL ? pass_on_for_language(request, body, r, err) : r;
}

int analyze_request(struct request *request, const struct job_request *asked, json_t **ret,
                    struct error *err)
{
    const struct analysis_request question = {
        .program = &asked->program,
        .sha256 = asked->sha256,
        .context = asked->context,
        .depth = asked->analysis == ANALYSIS_RULES ? ANALYSE_RULES_ONLY : ANALYSE_FULLY,
        .refresh = asked->refresh,
        .commit = true,
    };
    int r = analysis_judge(&question, ret, err);
    if (r >= 0)
        request_log_id(request, json_bytes(json_member(*ret, "id")).data);
    return r;
}

int read_idempotency_key(const struct request *request, const char **ret, struct error *err)
{
    const char *key = request_header(request, "Idempotency-Key");
    if (key && (!*key || strlen(key) > MAX_IDEMPOTENCY_KEY_BYTES || !utf8_is_valid(bytes_of(key))))
        return refuse_field(err, "Idempotency-Key", "expected 1 to %d bytes of text",
                            MAX_IDEMPOTENCY_KEY_BYTES);
    *ret = key;
    return 0;
}

static bool has_hung_up(void *request)
{
    return request_is_abandoned(request);
}

struct hangup hangup_of(struct request *request)
{
    return (struct hangup){has_hung_up, request};
}

/* The output is in the view and again in its text, and in the job once that has read it. */
static int64_t view_cost(struct job *job)
{
    return 2 * job_inline_size(job) + job_unloaded_size(job);
}

static int show_job(struct request *request, struct job *job, json_t **ret, struct error *err)
{
    int r = job_view(job, ret, err);
    if (r >= 0)
        show_read_token(request, *ret);
    return r;
}

int view_job_if_room(struct request *request, struct job *job, json_t **ret, struct error *err)
{
    int r = answer_take_room(request, view_cost(job), err);
    return r < 0 ? r : show_job(request, job, ret, err);
}

static int await_room(struct request *request, struct job *job, struct error *err)
{
    if (answer_take_room(request, view_cost(job), err) >= 0)
        return 0;
    job_unload_output(job);
    return answer_await_room(request, view_cost(job), err);
}

int view_job(struct request *request, struct job *job, json_t **ret, struct error *err)
{
    int r = await_room(request, job, err);
    return r < 0 ? r : show_job(request, job, ret, err);
}

int read_result(struct request *request, struct job *job, struct job_result *ret, struct error *err)
{
    int r = await_room(request, job, err);
    return r < 0 ? r : job_result(job, ret, err);
}

static bool has_tool_calls(const json_t *view)
{
    return json_array_size(json_object_get(view, "tool_calls")) > 0;
}

int respond_view(struct request *request, unsigned status, json_t *view)
{
    if (!has_tool_calls(view))
        return respond_json(request, status, view);
    struct buffer text = {0};
    json_add_to(&text, view, JSON_EXACT); /* A tool must get the very numbers that it was given. */
    buffer_add_text(&text, "\n");
    json_decref(view);
    return respond_buffer(request, status, "application/json", &text);
}

int respond_job(struct request *request, struct job *job, bool accepted, struct error *err)
{
    request_log_id(request, job_id(job));
    json_t *view = NULL;
    int r = view_job(request, job, &view, err);
    /* The calls that ended the wait may have been answered or given up since. */
    while (r >= 0 && !accepted && !has_tool_calls(view) &&
           !strcmp(json_text_member(view, "status"), status_names[STATUS_RUNNING]) &&
           !request_is_abandoned(request)) {
        json_decref(TAKE(view));
        (void)await_job(request, job, NEVER);
        r = view_job(request, job, &view, err);
    }
    if (r < 0)
        return r;
    if (accepted) {
        auto_free char *location = xformat("/jobs/%s", job_id(job));
        respond_header(request, "Location", location);
    }
    return respond_view(request, accepted ? 202 : 200, view);
}

enum job_wait_result await_job(struct request *request, struct job *job, int64_t deadline)
{
    for (;;) {
        int64_t slice_end = MIN(deadline, deadline_in_ms(HANGUP_CHECK_MS));
        if (job_wait(job, slice_end))
            return JOB_ENDED;
        bool is_cut_short = now_us() < slice_end; /* by a drain, or by tool calls */
        if (is_cut_short || request_is_abandoned(request))
            return JOB_WAIT_ABANDONED;
        if (slice_end == deadline)
            return JOB_GOES_ON;
    }
}
