/* A job as server-sent events. */
#include "api/http/answer_room.h"
#include "api/http/job_calls.h"
#include "api/http/route.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/json.h"

struct event_stream {
    struct job *job;
    char *last_id;
    struct buffer opening; /* what is sent first */
    int64_t heartbeat_at;
    bool done;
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
    struct job_event event;
    int r = read_job_event(request, stream->job, stream->last_id, deadline, &event, err);
    if (r != JOB_EVENT_READY)
        return r;
    buffer_format(out, "id: %s\nevent: %s\ndata: ", event.id, event.name);
    /* ASCII, since some clients also break lines at U+0085 and U+2028. */
    json_add_to(out, event.data, JSON_ENSURE_ASCII);
    buffer_add_text(out, "\n\n");
    json_decref(event.data);
    free(stream->last_id);
    stream->last_id = xstrdup(event.id);
    stream->done = !strcmp(event.name, "done");
    return r;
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
    if (r < 0) /* when the service is unavailable, the client resumes later from its last id */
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

    int r = answer_take_room(request, job_unread_bytes(stream->job), err);
    if (r >= 0)
        r = add_next_event(request, now_us(), &stream->opening, err);
    if (r < 0)
        return r;
    if (r == JOB_EVENT_NO_MORE) /* this stops an EventSource from reconnecting */
        return respond_empty(request, 204);
    if (r == JOB_EVENT_NONE_YET) /* the headers leave with the first piece */
        buffer_add_text(&stream->opening, ": waiting\n\n");
    return respond_stream(request, 200, "text/event-stream", next_piece);
}

static const struct route routes[] = {
    {"GET", "/jobs/{id}/events", ACCESS_CUSTOM, get_events, PARAMETERS("token"),
     open_job_for_reading},
};
ROUTES(routes, native_protocol);
