/* /jobs: listing jobs, reading one and its files and events, cancelling it, and answering its
 * tool calls. */
#include "api/http/replicas/forwarding.h"
#include "api/http/routes/job_calls.h"
#include "api/http/routing/access.h"
#include "api/http/routing/locators.h"
#include "api/http/routing/query.h"
#include "api/http/routing/route.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/json.h"
#include "base/text.h"
#include "keys/keys.h"
#include "nodes/nodes.h"
#include "store/store.h"

enum { MAX_CANCEL_WAIT_MS = 60000 };
/* A stored request is in memory as text, as the parser's copy of a string, and as a value. */
enum { PARSING_COPIES = 3 };

static int parse_statuses(const char *list, unsigned *ret, struct error *err)
{
    auto_free char *copy = xstrdup(list);
    unsigned statuses = 0;
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        int status = name_index(status_names, name);
        if (status < 0)
            return refuse_field(err, "status", "unknown status \"%s\"; the nearest is %s", name,
                                nearest_name(status_names, name));
        statuses |= 1U << status;
    }
    *ret = statuses;
    return 0;
}

/* Returns the metadata.KEY parameters as an object, or NULL if there are none. */
static json_t *wanted_metadata(json_t *query)
{
    static const char prefix[] = "metadata.";
    json_t *wanted = NULL, *value = NULL;
    const char *name = NULL;
    json_object_foreach(query, name, value)
    {
        if (!bytes_start_with(bytes_of(name), prefix))
            continue;
        wanted = wanted ? wanted : json_object();
        (void)json_object_set(wanted, name + strlen(prefix), value);
    }
    return wanted;
}

static int list_jobs(struct request *request, struct error *err)
{
    const char *statuses = request_parameter(request, "status");
    const char *typed_sha256 = request_parameter(request, "sha256");
    char sha256[SHA256_HEX_SIZE];
    if (typed_sha256 && !parse_sha256(typed_sha256, sha256))
        return refuse_field(err, "sha256", "expected 64 hex digits, got \"%s\"", typed_sha256);

    const char *passed = request_parameter(request, "passed");
    if (passed && strcasecmp(passed, "true") != 0 && strcasecmp(passed, "false") != 0)
        return refuse_field(err, "passed", "expected true or false, got \"%s\"", passed);

    char short_id[SHORT_ID_DIGITS + 1];
    json_auto_t *metadata = wanted_metadata(request->query);
    struct job_filter filter = {
        .sha256 = typed_sha256 ? sha256 : NULL,
        .session_id = request_parameter(request, "session_id"),
        .short_id = request_parameter(request, "short_id") ? short_id : NULL,
        .metadata = metadata,
        .passed = passed ? json_boolean(!strcasecmp(passed, "true")) : NULL,
    };
    struct caller viewer;
    struct page page;
    json_t *list = NULL;
    int r = query_page(request, &page, err);
    if (r >= 0 && statuses)
        r = parse_statuses(statuses, &filter.statuses, err);
    if (r >= 0)
        r = query_time(request, "updated_after", &filter.updated_after, err);
    if (r >= 0)
        r = query_hex(request, "short_id", SHORT_ID_DIGITS, SHORT_ID_DIGITS, short_id, err);
    if (r >= 0)
        r = query_viewer(request, &viewer, err);
    if (r >= 0)
        r = jobs_list(&viewer, &filter, page, &list, err);
    if (r < 0)
        return r;
    json_t *items = json_object_get(list, "items");
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *job = json_copy(json_array_get(items, i)); /* A live job may share the original. */
        show_read_token(request, job);
        (void)json_array_set_new(items, i, job);
    }
    return respond_json(request, 200, list);
}

/* Another replica's synchronous job has no row at first, and may get one at any moment. */
static int find_rowless_job(struct request *request, const struct caller *caller, struct job **ret,
                            struct error *err)
{
    int r = locate_job(request, &(struct peer){0}, err);
    if (r > 0)
        return error_set(err, ERROR_UNAVAILABLE, EREMOTE, NULL, "The job is on another replica");
    return r < 0 ? r : jobs_find(caller, request_capture(request, "id"), ret, err);
}

static int find_job_by_token(struct request *request, const char *token, struct job **ret,
                             struct error *err)
{
    static const struct caller admin = {.role = ROLE_ADMIN};
    auto_job struct job *job = NULL;
    const char *id = request_capture(request, "id");
    int r = jobs_find(&admin, id, &job, err);
    if (r < 0 && err->kind == ERROR_NOT_FOUND && jobs_gave_token(id, token))
        r = find_rowless_job(request, &admin, &job, err);
    if (r < 0)
        return err->kind == ERROR_NOT_FOUND ? refuse(err, ERROR_UNAUTHORIZED, READ_TOKEN_REFUSAL)
                                            : r;
    r = keys_authenticate_read_token(token, job_secret(job), job_created_at(job),
                                     job_caller(job)->owner, &request->caller, err);
    if (r >= 0)
        *ret = TAKE(job);
    return r;
}

static int find_job_by_key(struct request *request, struct job **ret, struct error *err)
{
    const char *id = request_capture(request, "id");
    int r = authenticate_key(request, ACCESS_KEY, err);
    if (r >= 0)
        r = jobs_find(&request->caller, id, ret, err);
    if (r >= 0 || err->kind != ERROR_NOT_FOUND || !store_is_shared())
        return r;
    return find_rowless_job(request, &request->caller, ret, err);
}

static void release_job(void *job)
{
    job_release(job);
}

/* Opens the job {id} by API key or by ?token=, and makes it `request->state`. */
static int open_job(struct request *request, struct error *err)
{
    const char *token = request_parameter(request, "token");
    struct job *job = NULL;
    int r =
        token ? find_job_by_token(request, token, &job, err) : find_job_by_key(request, &job, err);
    if (r < 0)
        return r;
    request_attach(request, job, release_job);
    request_log_id(request, job_id(job));
    return 0;
}

/* Has a job that a replica takes from the shared queue fail with -EREMOTE, so that the request
 * follows it there. */
static void follow_job(const struct request *request, struct job *job)
{
    if (forwarding_is_possible(request))
        job_report_moves(job);
}

static int get_job(struct request *request, struct error *err)
{
    int64_t deadline = 0;
    int r = query_deadline(request, &deadline, err);
    if (r < 0)
        return r;
    follow_job(request, request->state);
    (void)await_job(request, request->state, deadline);
    auto_job struct job *job = TAKE(request->state); /* Its output is freed with it. */
    json_t *view = NULL;
    r = view_job_if_room(request, job, &view, err);
    return r < 0 ? r : respond_view(request, 200, view);
}

static int get_request(struct request *request, struct error *err)
{
    int64_t size = 0;
    json_t *body = NULL;
    int r = job_request_bytes(request->state, &size, err);
    if (r >= 0)
        r = answer_take_room(request, PARSING_COPIES * size, err);
    if (r >= 0)
        r = job_read_request(request->state, &body, err);
    return r < 0 ? r : respond_json(request, 200, body);
}

static int get_callback(struct request *request, struct error *err)
{
    json_t *callback = NULL;
    int r = job_callback_view(request->state, &callback, err);
    return r < 0 ? r : respond_json(request, 200, callback);
}

static int get_file(struct request *request, struct error *err)
{
    const char *path = request_capture(request, "path");
    struct job_file file;
    int r = job_open_file(request->state, path, &file, err);
    if (r < 0)
        return r;
    return respond_download(request, path, file.media_type, file.fd, file.offset, file.size);
}

static int cancel_job(struct request *request, struct error *err)
{
    auto_job struct job *job = NULL;
    int r = jobs_find(&request->caller, request_capture(request, "id"), &job, err);
    if (r < 0)
        return r;
    r = job_cancel_anywhere(job, err);
    if (r < 0)
        return r;
    (void)await_job(request, job, deadline_in_ms(MAX_CANCEL_WAIT_MS));
    request_log_id(request, job_id(job));
    json_t *view = NULL;
    r = view_job(request, job, &view, err);
    return r < 0 ? r : respond_view(request, 200, view);
}

static int post_tool_results(struct request *request, struct error *err)
{
    auto_job struct job *job = NULL;
    json_t *body = NULL;
    int r = jobs_find(&request->caller, request_capture(request, "id"), &job, err);
    if (r < 0)
        return r;
    job_report_moves(job);
    r = body_object(request, &body, err);
    if (r >= 0)
        r = job_give_tool_results(job, &request->caller, body, err);
    json_decref(body);
    body_release(request); /* The wait can be long, and the job now counts what it has kept. */
    if (r < 0)
        return r;
    (void)await_job(request, job, NEVER);
    return respond_job(request, job, false, err);
}

/* Server-sent events */

struct event_stream {
    struct job *job;
    char *last_id;
    struct buffer opening; /* This is sent first. */
    int64_t heartbeat_at;
    bool has_events, done;
};

static void close_stream(void *context)
{
    struct event_stream *stream = context;
    job_release(stream->job);
    free(stream->last_id);
    buffer_free(&stream->opening);
    free(stream);
}

/* Appends the next event if one comes by `deadline`. Returns an enum job_event_result. */
static int add_next_event(struct request *request, int64_t deadline, struct buffer *out,
                          struct error *err)
{
    struct event_stream *stream = request->state;
    auto_event struct job_event event = {0};
    int r = job_next_event(stream->job, stream->last_id, deadline, &event, err);
    if (r != JOB_EVENT_READY)
        return r;
    if (event.kind == EVENT_OUTPUT)
        event.data = json_pack("{s:o}", "text", json_of_bytes(buffer_bytes(&event.text)));
    r = event.kind == EVENT_DONE ? view_job(request, stream->job, &event.data, err) : 0;
    if (r < 0)
        return r;
    static const char *const names[] = {[EVENT_TAIL] = "tail",
                                        [EVENT_USAGE] = "usage",
                                        [EVENT_DENIAL] = "denial",
                                        [EVENT_TOOL_CALL] = "tool_call",
                                        [EVENT_DONE] = "done"};
    buffer_format(out, "id: %s\nevent: %s\ndata: ", event.id,
                  event.kind == EVENT_OUTPUT ? stream_names[event.stream] : names[event.kind]);
    /* The data is ASCII, since some clients also break lines at U+0085 and U+2028. */
    json_add_to(out, event.data, JSON_ENSURE_ASCII | JSON_EXACT);
    buffer_add_text(out, "\n\n");
    free(stream->last_id);
    stream->last_id = xstrdup(event.id);
    stream->has_events = true;
    stream->done = event.kind == EVENT_DONE;
    return JOB_EVENT_READY;
}

static int next_piece(struct request *request, struct buffer *out, struct error *err)
{
    struct event_stream *stream = request->state;
    if (stream->opening.size) {
        buffer_add(out, stream->opening.data, stream->opening.size);
        buffer_free(&stream->opening);
        return stream->done ? PIECE_LAST : PIECE_MORE;
    }

    int r = add_next_event(request, deadline_in_ms(HANGUP_CHECK_MS), out, err);
    if (r == -EREMOTE && !stream->has_events)
        return PIECE_MOVED;
    if (r < 0) /* If the service is unavailable, the client resumes later from its last id. */
        return err->kind == ERROR_UNAVAILABLE ? PIECE_LAST : r;
    if (stream->done || r == JOB_EVENT_NO_MORE)
        return PIECE_LAST;
    if (!out->size && now_us() >= stream->heartbeat_at)
        buffer_add_text(out, ": waiting\n\n");
    if (out->size)
        stream->heartbeat_at = deadline_in_ms(HEARTBEAT_MS);
    return PIECE_MORE;
}

static int get_events(struct request *request, struct error *err)
{
    const char *last_id = request_header(request, "Last-Event-ID");
    struct event_stream *stream = NEW(struct event_stream);
    stream->job = TAKE(request->state);
    stream->last_id = xstrdup(last_id ? last_id : "");
    stream->heartbeat_at = deadline_in_ms(HEARTBEAT_MS);
    request_attach(request, stream, close_stream);
    follow_job(request, stream->job);

    int r = answer_take_room(request, job_unloaded_size(stream->job), err);
    if (r >= 0)
        r = add_next_event(request, now_us(), &stream->opening, err);
    if (r < 0)
        return r;
    if (r == JOB_EVENT_NO_MORE) /* This stops an EventSource from reconnecting. */
        return respond_empty(request, 204);
    if (r == JOB_EVENT_NONE_YET) /* The headers are only sent with the first piece. */
        buffer_add_text(&stream->opening, ": waiting\n\n");
    return respond_stream(request, 200, "text/event-stream", next_piece);
}

/* The store has a job's record, and only its replica has its output so far. */
#define ANYWHERE .locate = locate_job, .works_anywhere = true

static const struct route routes[] = {
    {"GET", "/jobs", ACCESS_KEY, list_jobs,
     PARAMETERS("limit", "cursor", "status", "passed", "sha256", "session_id", "updated_after",
                "owner", "short_id", "metadata.*")},
    {"GET", "/jobs/{id}", ACCESS_CUSTOM, get_job, PARAMETERS("token", "wait_ms"), open_job,
     ANYWHERE},
    {"GET", "/jobs/{id}/request", ACCESS_CUSTOM, get_request, PARAMETERS("token"), open_job,
     ANYWHERE},
    {"GET", "/jobs/{id}/callback", ACCESS_CUSTOM, get_callback, PARAMETERS("token"), open_job,
     ANYWHERE},
    {"GET", "/jobs/{id}/files/{path...}", ACCESS_CUSTOM, get_file, PARAMETERS("token"), open_job,
     ANYWHERE},
    {"GET", "/jobs/{id}/events", ACCESS_CUSTOM, get_events, PARAMETERS("token"), open_job,
     ANYWHERE},
    {"POST", "/jobs/{id}/cancel", ACCESS_KEY, cancel_job, ANYWHERE},
    {"POST", "/jobs/{id}/tool_results", ACCESS_KEY, post_tool_results, .locate = locate_job},
};
ROUTES(routes, native_protocol);
