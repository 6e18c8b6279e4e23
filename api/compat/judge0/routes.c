/* Judge0's API. A submission is an ordinary job, and its token is the job's id as a UUID. */
#include <ctype.h>
#include <sys/param.h>

#include "api/compat/judge0/answer.h"
#include "api/compat/judge0/settings.h"
#include "api/compat/judge0/submission.h"
#include "api/http/replicas/forwarding.h"
#include "api/http/replicas/languages.h"
#include "api/http/routes/job_calls.h"
#include "api/http/routing/access.h"
#include "api/http/routing/route.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "jobs/batch.h"

#define PREFIX "/judge0"
#define EXTRA_PREFIX PREFIX "/extra"

static enum flavor flavor_of(const struct request *request)
{
    return bytes_start_with(bytes_of(request->path), EXTRA_PREFIX "/") ? FLAVOR_EXTRA : FLAVOR_CE;
}

static bool has_flag(const struct request *request, const char *name)
{
    const char *value = request_parameter(request, name);
    return value && !strcmp(value, "true");
}

static int authenticate(struct request *request, struct error *err)
{
    const char *const keys[] = {request_header(request, "X-Auth-Token"),
                                request_parameter(request, "X-Auth-Token"),
                                request_header(request, "X-RapidAPI-Key")};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i] && *keys[i])
            return authenticate_given_key(request, keys[i], ACCESS_KEY, err);
    return authenticate_key(request, ACCESS_KEY, err);
}

static int respond_error(struct request *request, unsigned status, const char *message)
{
    return respond_json(request, status, json_pack("{s:o}", "error", json_of_text(message)));
}

static void render_error(struct request *request, const struct error *err)
{
    if (err->kind == ERROR_UNAUTHORIZED)
        (void)respond_empty(request, 401);
    else
        (void)respond_error(request, http_status_of(err->kind), err->message);
}

/* Submitting */

/* Returns the result of a submission that has failed. */
static int explain_refusal(int result, struct error *err)
{
    return err->kind == ERROR_BUSY ? refuse(err, ERROR_UNAVAILABLE, "queue is full") : result;
}

/* Fails with -EREMOTE if this replica lacks a language of the submissions, and another has all. */
static int place_by_languages(struct request *request, const json_t *submissions, struct error *err)
{
    json_auto_t *names = json_object();
    bool lacks_one = false;
    for (size_t i = 0; forwarding_is_possible(request) && i < json_array_size(submissions); i++) {
        double id = 0;
        struct judge0_language found;
        if (!setting_parse(json_member(json_array_get(submissions, i), "language_id"), &id) ||
            id < 0 || id > INT32_MAX)
            continue;
        judge0_language_add_name(names, (int64_t)id);
        lacks_one |= !judge0_language_find(flavor_of(request), (int64_t)id, &found);
    }
    if (!lacks_one || !choose_for_languages(request, names))
        return 0;
    return error_set(err, ERROR_UNAVAILABLE, EREMOTE, NULL, "the language is on another replica");
}

static json_t *token_of(const struct job *job)
{
    return json_pack("{s:s}", "token", job_uuid(job).text);
}

static int read_answer_form(const struct request *request, struct answer_form *ret,
                            struct error *err)
{
    return answer_form_read(request_parameter(request, "fields"),
                            has_flag(request, "base64_encoded"), ret, err);
}

static int respond_at_end(struct request *request, struct job *job, const struct answer_form *form,
                          struct error *err)
{
    /* If the service stops first, the submission is shown as it stands, and runs after the start.
     */
    (void)await_job(request, job, NEVER);
    int64_t size = 0;
    json_t *answer = NULL;
    int r = answer_size(job, form, &size, err);
    if (r >= 0 && answer_take_room(request, size, err) < 0) {
        job_unload_output(job);
        r = answer_await_room(request, size, err);
    }
    if (r >= 0)
        r = answer_describe(job, form, &answer, err);
    if (r == -EILSEQ) {
        answer = token_of(job);
        r = json_object_set_new(answer, "error", json_string(err->message));
    }
    return r < 0 ? r : respond_json(request, 201, answer);
}

static int post_submission(struct request *request, struct error *err)
{
    bool waits = has_flag(request, "wait");
    const struct submission_form form = {
        request, flavor_of(request), has_flag(request, "base64_encoded"), REQUEST_EXECUTE, !waits};
    auto_answer_form struct answer_form shown = {0};
    json_auto_t *body = NULL;
    json_auto_t *faults = NULL;
    struct submission submission = {.held_bytes = &request->held_bytes, .is_bulk = true};
    int r = waits ? read_answer_form(request, &shown, err) : 0;
    if (r >= 0)
        r = body_object(request, &body, err);
    if (r >= 0)
        r = submission_read(&form, body, &submission.request, &faults, err);
    if (r < 0)
        return r;
    if (faults) {
        json_auto_t *alone = json_pack("[O]", body);
        r = place_by_languages(request, alone, err);
        return r < 0 ? r : respond_json(request, 422, TAKE(faults));
    }
    json_decref(TAKE(body));

    struct hangup hangup = hangup_of(request);
    auto_job struct job *job = NULL;
    r = jobs_execute(&submission, &hangup, &job, err);
    if (r < 0)
        return explain_refusal(r, err);
    request_log_id(request, job_id(job));
    return waits ? respond_at_end(request, job, &shown, err)
                 : respond_json(request, 201, token_of(job));
}

static int check_batch_size(size_t count, struct error *err)
{
    if (!count)
        return refuse(err, ERROR_INVALID_REQUEST,
                      "there should be at least one submission in a batch");
    if (count > MAX_BATCH_SIZE)
        return refuse(err, ERROR_INVALID_REQUEST,
                      "number of submissions in a batch should be less than or equal to %d",
                      MAX_BATCH_SIZE);
    return 0;
}

/* Adds each valid submission to `bodies`. `answers` gets the others' faults, and null for these. */
static int read_batch(struct request *request, json_t *bodies, json_t *answers, struct error *err)
{
    const struct submission_form form = {request, flavor_of(request),
                                         has_flag(request, "base64_encoded"), REQUEST_BATCH_JOB};
    json_auto_t *body = NULL;
    json_t *sent = NULL;
    int r = body_object(request, &body, err);
    if (r >= 0)
        r = field_array((struct fields){body}, "submissions", &sent, err);
    if (r >= 0)
        r = check_batch_size(json_array_size(sent), err);
    if (r >= 0)
        r = place_by_languages(request, sent, err);
    for (size_t i = 0; r >= 0 && i < json_array_size(sent); i++) {
        auto_request struct job_request *asked = NULL;
        json_t *faults = json_null();
        r = submission_read(&form, json_array_get(sent, i), &asked, &faults, err);
        (void)json_array_append_new(answers, faults);
        if (asked)
            (void)json_array_append(bodies, asked->body);
    }
    return r;
}

static int fill_in_tokens(struct batch *batch, json_t *answers, struct error *err)
{
    for (size_t i = 0, next = 0; i < json_array_size(answers); i++) {
        if (!json_is_null(json_array_get(answers, i)))
            continue;
        auto_job struct job *job = NULL;
        int r = batch_job(batch, next++, &job, err);
        if (r < 0)
            return r;
        (void)json_array_set_new(answers, i, token_of(job));
    }
    return 0;
}

/* The valid submissions are one batch of jobs, so the queue takes all of them or none. */
static int post_batch(struct request *request, struct error *err)
{
    json_auto_t *body = json_pack("{s:[], s:b}", "jobs", "async", true);
    json_auto_t *answers = json_array();
    json_t *jobs = json_object_get(body, "jobs");
    int r = read_batch(request, jobs, answers, err);
    if (r < 0)
        return r;
    if (!json_array_size(jobs))
        return respond_json(request, 422, TAKE(answers));
    struct batch *batch = NULL;
    r = batch_submit(body, &request->caller, NULL, &request->held_bytes, &batch, err);
    if (r < 0)
        return explain_refusal(r, err);
    r = fill_in_tokens(batch, answers, err);
    batch_release(batch);
    return r < 0 ? r : respond_json(request, 201, TAKE(answers));
}

/* Reading */

/* `*size` counts the memory of the whole answer so far. */
static int describe_token(struct request *request, const char *token,
                          const struct answer_form *form, int64_t *size, json_t **ret,
                          struct error *err)
{
    auto_free char *uuid = xstrdup(token);
    for (char *at = uuid; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    auto_job struct job *job = NULL;
    int r = jobs_find_by_uuid(&request->caller, uuid, &job, err);
    if (r < 0 && err->kind != ERROR_NOT_FOUND)
        return r;
    if (!job || !bytes_equal(json_bytes(json_member(job_metadata(job), "protocol")),
                             bytes_of(JUDGE0_PROTOCOL)))
        return refuse(err, ERROR_NOT_FOUND, "there is no such submission, or it is no longer kept");
    int64_t more = 0;
    r = answer_size(job, form, &more, err);
    if (r >= 0)
        r = answer_take_room(request, *size += more, err);
    return r < 0 ? r : answer_describe(job, form, ret, err);
}

static int get_submission(struct request *request, struct error *err)
{
    auto_answer_form struct answer_form form = {0};
    int64_t size = 0;
    json_t *answer = NULL;
    int r = read_answer_form(request, &form, err);
    if (r >= 0)
        r = describe_token(request, request_capture(request, "token"), &form, &size, &answer, err);
    return r < 0 ? r : respond_json(request, 200, answer);
}

static int get_batch(struct request *request, struct error *err)
{
    const char *list = request_parameter(request, "tokens");
    auto_free char *copy = xstrdup(list ? list : "");
    auto_strings struct strings tokens = {0};
    char *rest = NULL;
    for (char *token = strtok_r(copy, ", ", &rest); token; token = strtok_r(NULL, ", ", &rest))
        strings_add(&tokens, token);

    auto_answer_form struct answer_form form = {0};
    json_auto_t *answers = json_array();
    int64_t size = 0;
    int r = check_batch_size(tokens.count, err);
    if (r >= 0)
        r = read_answer_form(request, &form, err);
    for (size_t i = 0; r >= 0 && i < tokens.count; i++) {
        json_t *answer = json_null();
        r = describe_token(request, tokens.items[i], &form, &size, &answer, err);
        r = r < 0 && err->kind == ERROR_NOT_FOUND ? 0 : r;
        (void)json_array_append_new(answers, answer);
    }
    return r < 0 ? r : respond_json(request, 200, json_pack("{s:O}", "submissions", answers));
}

static int refuse_administration(__attribute__((unused)) struct request *request, struct error *err)
{
    return refuse(err, ERROR_FORBIDDEN,
                  "Submissions are not listed or deleted here. GET /jobs?metadata.protocol=judge0 "
                  "lists them, and --retain-days says how long they are kept");
}

/* About the service */

static int get_languages(struct request *request, __attribute__((unused)) struct error *err)
{
    return respond_json(request, 200, judge0_languages_list(flavor_of(request)));
}

static int get_all_languages(struct request *request, __attribute__((unused)) struct error *err)
{
    json_t *list = judge0_languages_list(flavor_of(request));
    for (size_t i = 0; i < json_array_size(list); i++)
        (void)json_object_set_new(json_array_get(list, i), "is_archived", json_false());
    return respond_json(request, 200, list);
}

static int get_language(struct request *request, struct error *err)
{
    const char *text = request_capture(request, "id");
    int64_t id = 0;
    struct judge0_language found;
    if (!parse_integer(text, &id) || !judge0_language_find(flavor_of(request), id, &found))
        return refuse(err, ERROR_NOT_FOUND, "language with id %s doesn't exist", text);
    return respond_json(request, 200, judge0_language_describe(&found));
}

static int get_statuses(struct request *request, __attribute__((unused)) struct error *err)
{
    return respond_json(request, 200, answer_list_statuses());
}

/* Judge0's client chooses its table of language ids by this, and knows no other versions. */
static const char *version_of(const struct request *request)
{
    return flavor_of(request) == FLAVOR_EXTRA ? "1.14.0-extra" : "1.14.0";
}

static int get_about(struct request *request, __attribute__((unused)) struct error *err)
{
    return respond_json(request, 200,
                        json_pack("{s:s, s:s, s:s, s:s}", "version", version_of(request),
                                  "homepage", "", "source_code", "", "maintainer",
                                  "Cordon " CORDON_VERSION ", which serves Judge0's API"));
}

static int get_version(struct request *request, __attribute__((unused)) struct error *err)
{
    return respond_bytes(request, 200, "text/plain; charset=utf-8", bytes_of(version_of(request)));
}

static int get_config_info(struct request *request, __attribute__((unused)) struct error *err)
{
    return respond_json(request, 200, settings_config_info());
}

static int get_workers(struct request *request, __attribute__((unused)) struct error *err)
{
    json_int_t waiting = (json_int_t)jobs_count(&request->caller, STATUS_QUEUED);
    json_int_t working = (json_int_t)jobs_count(&request->caller, STATUS_RUNNING);
    json_int_t available = config.workers ? config.workers : MAX(core_count(), working);
    return respond_json(request, 200,
                        json_pack("[{s:s, s:I, s:I, s:I, s:I, s:i, s:i}]", "queue", "default",
                                  "size", waiting, "available", available, "idle",
                                  MAX(available - working, 0), "working", working, "paused", 0,
                                  "failed", 0));
}

static int post_authenticate(struct request *request, __attribute__((unused)) struct error *err)
{
    return respond_empty(request, 200);
}

static const struct protocol judge0_protocol = {.prefix = PREFIX, .render_error = render_error};

/* Judge0's own documentation writes some paths with a last slash, so each may have one. */
#define ROUTE_AT(method, path, ...)                                            \
    {                                                                          \
        method, path, ACCESS_CUSTOM, __VA_ARGS__, .authenticate = authenticate \
    }
#define ROUTE(method, path, ...)                                                                \
    ROUTE_AT(method, PREFIX path, __VA_ARGS__), ROUTE_AT(method, PREFIX path "/", __VA_ARGS__), \
        ROUTE_AT(method, EXTRA_PREFIX path, __VA_ARGS__),                                       \
        ROUTE_AT(method, EXTRA_PREFIX path "/", __VA_ARGS__)

static const struct route routes[] = {
    ROUTE("POST", "/submissions", post_submission, .is_tried_here_first = true),
    ROUTE("GET", "/submissions/{token}", get_submission),
    ROUTE("POST", "/submissions/batch", post_batch, .is_tried_here_first = true),
    ROUTE("GET", "/submissions/batch", get_batch),
    ROUTE("GET", "/submissions", refuse_administration),
    ROUTE("DELETE", "/submissions/{token}", refuse_administration),
    ROUTE("POST", "/authorize", refuse_administration),
    ROUTE("GET", "/languages", get_languages, LISTS_LANGUAGES),
    ROUTE("GET", "/languages/all", get_all_languages, LISTS_LANGUAGES),
    ROUTE("GET", "/languages/{id}", get_language, LISTS_LANGUAGES),
    ROUTE("GET", "/statuses", get_statuses),
    ROUTE("GET", "/about", get_about),
    ROUTE("GET", "/version", get_version),
    ROUTE("GET", "/config_info", get_config_info),
    ROUTE("GET", "/workers", get_workers),
    ROUTE("POST", "/authenticate", post_authenticate),
};
ROUTES(routes, judge0_protocol);
