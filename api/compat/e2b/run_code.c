/* A sandbox's interpreter has contexts, and run_code makes a call in one of them. The answer is a
 * stream of JSON objects, one to a line. */
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/feed.h"
#include "api/compat/e2b/notes.h"
#include "api/compat/e2b/paths.h"
#include "api/compat/e2b/results.h"
#include "api/compat/e2b/tokens.h"
#include "api/compat/e2b/traceback.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"
#include "sessions/contexts.h"
#include <sys/param.h>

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

/* Gives the context that a run_code body means, as {"id", "language"}. A `language` means the first
 * context, which keeps a state for each language. */
static int choose_context(struct session *session, struct fields body, json_t **ret,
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

    json_auto_t *contexts = session_list_contexts(session);
    for (size_t i = 0; i < json_array_size(contexts); i++) {
        json_t *context = json_array_get(contexts, i);
        if (id && strcmp(id, json_text_member(context, "id")) != 0)
            continue;
        if (!id)
            (void)json_object_set_new(context, "language", json_string(language->name));
        *ret = json_incref(context);
        return 0;
    }
    return refuse(err, ERROR_NOT_FOUND, "The sandbox has no context \"%.100s\"", id ? id : "");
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
        r = e2b_read_path((struct fields){body}, "cwd", &directory, err);
    if (r < 0)
        return r;
    json_t *context = NULL;
    r = session_add_context(request->state, language, directory, &context, err);
    return r < 0 ? r : respond_json(request, 200, context);
}

static int list_contexts(struct request *request, struct error *err)
{
    int r = session_check(request->state, err);
    return r < 0 ? r : respond_json(request, 200, session_list_contexts(request->state));
}

static int reset(struct request *request,
                 int (*how)(struct session *, const char *id, struct error *), struct error *err)
{
    const char *id = request_capture(request, "id");
    int r = how(request->state, id, err);
    if (r < 0)
        return r;
    notes_forget_executions(session_id(request->state), id);
    return respond_empty(request, 204);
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
    /* This is standard error from the start of a traceback on. If the call ends with it, it belongs
     * in the error and not in the output; if the call goes on, a heartbeat sends it. */
    struct buffer held;
    int heartbeats_held;
};

/* A client stops the code by closing the connection. */
static void release_execution(void *state)
{
    struct execution *execution = state;
    job_cancel(execution->feed.job);
    feed_close(&execution->feed);
    buffer_free(&execution->held);
    free(execution);
}

/* Lines are ASCII, since the clients garble a character that is split between reads, and take some
 * others for line ends. Takes over `line`. */
static void add_line(struct buffer *out, json_t *line)
{
    json_add_to(out, line, JSON_ENSURE_ASCII);
    buffer_add_text(out, "\n");
    json_decref(line);
}

static void add_output(struct buffer *out, struct feed *feed, enum stream stream, struct bytes text)
{
    feed->sent[stream] += text.size;
    if (text.size)
        add_line(out, json_pack("{s:s, s:o, s:o}", "type", stream_names[stream], "text",
                                json_of_bytes(text), "timestamp", json_of_time(wall_us())));
}

static void add_or_hold(struct buffer *out, struct execution *execution, enum stream stream,
                        struct bytes text)
{
    size_t size = text.size;
    if (stream == STREAM_STDERR)
        size = execution->held.size ? 0 : traceback_first(text);
    add_output(out, &execution->feed, stream, (struct bytes){text.data, size});
    buffer_add(&execution->held, text.data + size, text.size - size);
}

/* The first heartbeat may come at any moment after a traceback, so only the second shows that the
 * call has outlasted it. */
static void add_heartbeat(struct buffer *out, struct execution *execution)
{
    add_line(out, json_pack("{s:s}", "type", "keepalive"));
    if (!execution->held.size || ++execution->heartbeats_held < 2)
        return;
    add_output(out, &execution->feed, STREAM_STDERR, buffer_bytes(&execution->held));
    buffer_free(&execution->held);
    execution->heartbeats_held = 0;
}

static void add_end(struct buffer *out, struct feed *feed, const json_t *job)
{
    struct bytes errors = json_bytes(json_object_get(job, "stderr"));
    struct bytes traceback =
        bytes_after(errors, e2b_ends_in_traceback(job) ? traceback_last(errors) : errors.size);
    struct bytes unsent_errors = feed_unsent(feed, job, STREAM_STDERR);
    unsent_errors.size -= MIN(unsent_errors.size, traceback.size);
    add_output(out, feed, STREAM_STDOUT, feed_unsent(feed, job, STREAM_STDOUT));
    add_output(out, feed, STREAM_STDERR, unsent_errors);

    const json_t *results = json_object_get(job, "results");
    for (size_t i = 0; i < json_array_size(results); i++)
        add_line(out, e2b_describe_result(json_array_get(results, i)));
    if (report_status(job) == STATUS_SUCCEEDED) {
        auto_buffer struct buffer remarks = {0};
        e2b_add_remarks(&remarks, job);
        add_output(out, feed, STREAM_STDERR, buffer_bytes(&remarks));
    } else {
        add_line(out, e2b_describe_error(job, traceback));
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
    auto_feed_item struct feed_item item = {0};
    int r = feed_next(&execution->feed, &item, err);
    if (r < 0)
        return r;
    switch (item.kind) {
    case FEED_NOTHING:
        break;
    case FEED_OUTPUT:
        add_or_hold(out, execution, item.stream, item.text);
        break;
    case FEED_HEARTBEAT:
        add_heartbeat(out, execution);
        break;
    case FEED_END:
        add_end(out, &execution->feed, item.data);
        return PIECE_LAST;
    case FEED_SANDBOX_GONE: /* A broken stream makes the client ask after the sandbox. */
        return refuse(err, ERROR_CONFLICT, E2B_SANDBOX_GONE);
    }
    return PIECE_MORE;
}

static int submit(struct request *request, const json_t *sent, const json_t *context,
                  struct job **ret, struct error *err)
{
    struct session *session = request->state;
    auto_request struct job_request *asked =
        job_request_new(REQUEST_SESSION_CALL, &request->caller, session_limits(session));
    asked->program.language = language_find(json_text_member(context, "language"));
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
    return session_submit(session, json_text_member(context, "id"), &submission, ret, err);
}

static int post_execute(struct request *request, struct error *err)
{
    struct session *session = request->state;
    json_auto_t *sent = NULL, *context = NULL;
    struct job *job = NULL;
    int r = body_object(request, &sent, err);
    if (r >= 0)
        r = choose_context(session, (struct fields){sent}, &context, err);
    if (r >= 0)
        r = submit(request, sent, context, &job, err);
    if (r < 0)
        return r;

    struct execution *execution = NEW(struct execution);
    execution->count = notes_count_execution(session_id(session), json_text_member(context, "id"));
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
