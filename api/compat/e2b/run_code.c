/* A sandbox's interpreter has contexts, and run_code makes a call in one of them. The answer is a
 * stream of JSON objects, one to a line. */
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/feed.h"
#include "api/compat/e2b/paths.h"
#include "api/compat/e2b/results.h"
#include "api/compat/e2b/tokens.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "sessions/contexts.h"
#include <sys/param.h>

/* smolagents sends its variables, images included, as a literal in the code. The interpreter's
 * channel takes a little more than this. */
enum { MAX_E2B_CODE_BYTES = 15 << 20 };

/* The refusal is "not found", since the JavaScript client shows the message of no other. */
static int read_language(struct fields body, const struct language **ret, struct error *err)
{
    const char *name = language_default()->name;
    int r = field_text(body, "language", &name, err);
    if (r < 0)
        return r;
    *ret = language_find(name);
    if (*ret && language_has_sessions(*ret))
        return 0;
    auto_buffer struct buffer list = {0};
    languages_add_list(&list, language_has_sessions);
    return refuse(err, ERROR_NOT_FOUND,
                  "Cordon does not support contexts in %.100s, only in %s; run other languages as "
                  "commands",
                  name, list.data);
}

struct context_search {
    const char *id; /* NULL means the first. */
    struct context_info *found;
};

static void keep_if_wanted(void *state, const struct context_info *context)
{
    const struct context_search *search = state;
    if (search->id ? !strcmp(search->id, context->id) : !*search->found->id)
        *search->found = *context;
}

/* Gives the id and language of the context that a run_code body means. A `language` means the first
 * context, which keeps a state for each language. */
static int choose_context(struct session *session, struct fields body, struct context_info *ret,
                          struct error *err)
{
    const char *id = NULL;
    const struct language *language = language_default();
    int r = field_text(body, "context_id", &id, err);
    if (r >= 0 && id && json_member(body.object, "language"))
        return refuse_field(err, "language", "send either this or context_id, not both");
    if (r >= 0)
        r = read_language(body, &language, err);
    if (r < 0)
        return r;

    *ret = (struct context_info){0};
    r = session_visit_contexts(session, keep_if_wanted, &(struct context_search){id, ret}, err);
    if (r < 0)
        return r;
    if (!*ret->id)
        return refuse(err, ERROR_NOT_FOUND, "The sandbox has no context \"%.100s\"", id ? id : "");
    if (!id)
        ret->language = language;
    return 0;
}

static json_t *describe_context(const struct context_info *context)
{
    return json_pack("{s:s, s:s, s:o}", "id", context->id, "language", context->language->name,
                     "cwd", json_of_text(context->directory));
}

static int post_context(struct request *request, struct error *err)
{
    json_auto_t *body = NULL;
    const struct language *language = language_default();
    auto_free char *directory = NULL;
    int r = body_object(request, &body, err);
    if (r >= 0)
        r = read_language((struct fields){body}, &language, err);
    if (r >= 0)
        r = e2b_read_path(e2b_directory(request->state), (struct fields){body}, "cwd", &directory,
                          err);
    if (r < 0)
        return r;
    struct context_info context = {.language = language, .directory = directory};
    r = session_add_context(request->state, &context, err);
    return r < 0 ? r : respond_json(request, 200, describe_context(&context));
}

static void add_context(void *list, const struct context_info *context)
{
    (void)json_array_append_new(list, describe_context(context));
}

static int list_contexts(struct request *request, struct error *err)
{
    json_auto_t *list = json_array();
    int r = session_visit_contexts(request->state, add_context, list, err);
    return r < 0 ? r : respond_json(request, 200, TAKE(list));
}

static int reset(struct request *request,
                 int (*how)(struct session *, const char *id, struct error *), struct error *err)
{
    int r = how(request->state, request_capture(request, "id"), err);
    return r < 0 ? r : respond_empty(request, 204);
}

static int restart_context(struct request *request, struct error *err)
{
    return reset(request, session_restart_context, err);
}

static int delete_context(struct request *request, struct error *err)
{
    return reset(request, session_remove_context, err);
}

struct execution {
    struct feed feed;
    json_int_t count; /* It becomes 0 once it has been sent. */
};

/* A client stops the code by closing the connection. */
static void release_execution(void *state)
{
    struct execution *execution = state;
    job_cancel(execution->feed.job);
    feed_close(&execution->feed);
    free(execution);
}

/* Lines are ASCII, since the clients garble a character that is split between reads, and take some
 * others for line ends. Takes over `line`. */
static void add_line(struct buffer *out, json_t *line)
{
    json_add_to(out, line, JSON_ENSURE_ASCII | JSON_EXACT);
    buffer_add_text(out, "\n");
    json_decref(line);
}

static void add_output(struct buffer *out, struct feed *feed, enum stream stream, struct bytes text)
{
    feed->sent[stream] += text.size;
    if (text.size)
        add_line(out, json_pack("{s:s, s:o, s:I}", "type", stream_names[stream], "text",
                                json_of_bytes(text), "timestamp", (json_int_t)wall_us() * 1000));
}

static void add_end(struct buffer *out, struct feed *feed, const struct job_result *job)
{
    struct bytes errors = feed_unsent(feed, STREAM_STDERR);
    if (job->status != STATUS_SUCCEEDED)
        errors.size -= MIN(errors.size, job->traceback.size);
    add_output(out, feed, STREAM_STDOUT, feed_unsent(feed, STREAM_STDOUT));
    add_output(out, feed, STREAM_STDERR, errors);

    for (size_t i = 0; i < job->result_count; i++) {
        json_t *result = e2b_describe_result(&job->results[i]);
        if (result)
            add_line(out, result);
    }
    if (job->status == STATUS_SUCCEEDED) {
        auto_buffer struct buffer remarks = {0};
        e2b_add_remarks(&remarks, job);
        add_output(out, feed, STREAM_STDERR, buffer_bytes(&remarks));
    } else {
        add_line(out, e2b_describe_error(job));
    }
    add_line(out, json_pack("{s:s}", "type", "end_of_execution"));
}

static int next_piece(struct request *request, struct buffer *out, struct error *err)
{
    struct execution *execution = request->state;
    if (execution->count) {
        add_line(out, json_pack("{s:s, s:I}", "type", "number_of_executions", "execution_count",
                                execution->count));
        execution->count = 0;
        return PIECE_MORE;
    }
    struct feed *feed = &execution->feed;
    auto_event struct job_event event = {0};
    int kind = feed_next(feed, &event, err);
    if (kind < 0)
        return kind;
    switch ((enum feed_kind)kind) {
    case FEED_NOTHING:
        break;
    case FEED_OUTPUT: /* The traceback belongs in the error, and not in the logs. */
        add_output(out, feed, event.stream,
                   (struct bytes){event.text.data, event.text.size - event.traceback_size});
        break;
    case FEED_HEARTBEAT:
        add_line(out, json_pack("{s:s}", "type", "keepalive"));
        break;
    case FEED_END:
        add_end(out, feed, &feed->result);
        return PIECE_LAST;
    case FEED_SANDBOX_GONE: /* A broken stream makes the client ask after the sandbox. */
        return refuse(err, ERROR_CONFLICT, E2B_SANDBOX_GONE);
    }
    return PIECE_MORE;
}

static int submit(struct request *request, const json_t *sent, const struct context_info *context,
                  struct job **ret, int64_t *ret_count, struct error *err)
{
    struct session *session = request->state;
    auto_request struct job_request *asked =
        job_request_new(REQUEST_SESSION_CALL, &request->caller, session_limits(session));
    asked->max_code_bytes = MAX_E2B_CODE_BYTES;
    asked->program.language = context->language;
    asked->metadata = protocol_metadata("e2b");
    struct fields fields = {sent};
    int r = field_require(fields, "code", err);
    if (r >= 0)
        r = field_bytes(fields, "code", &asked->program.code, err);
    if (r >= 0)
        r = field_env(fields, "env_vars", &asked->program.env, err);
    if (r >= 0)
        r = job_request_finish(asked, err);
    if (r < 0)
        return r;
    struct submission submission = {.request = TAKE(asked), .held_bytes = &request->held_bytes};
    return session_submit(session, context->id, &submission, ret, ret_count, err);
}

static int post_execute(struct request *request, struct error *err)
{
    struct session *session = request->state;
    json_auto_t *sent = NULL;
    struct context_info context;
    struct job *job = NULL;
    int64_t count = 0;
    int r = body_object(request, &sent, err);
    if (r >= 0)
        r = choose_context(session, (struct fields){sent}, &context, err);
    if (r >= 0)
        r = submit(request, sent, &context, &job, &count, err);
    if (r < 0)
        return r;

    struct execution *execution = NEW(struct execution);
    execution->count = count;
    execution->feed = feed_open(request, job);
    request_attach(request, execution, release_execution);
    return respond_stream(request, 200, "application/x-ndjson", next_piece);
}

static const struct route routes[] = {
    SANDBOX_ROUTE("POST", "/execute", post_execute),
    SANDBOX_ROUTE("POST", "/contexts", post_context),
    SANDBOX_ROUTE("GET", "/contexts", list_contexts),
    SANDBOX_ROUTE("POST", "/contexts/{id}/restart", restart_context),
    SANDBOX_ROUTE("DELETE", "/contexts/{id}", delete_context),
};
ROUTES(routes, e2b_sandbox_protocol);
