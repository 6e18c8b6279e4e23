#include "api/compat/e2b/command_stream.h"

#include "api/compat/e2b/connect.h"
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/feed.h"
#include "base/alloc.h"
#include "base/json.h"

struct command_stream {
    struct feed feed;
    int pid; /* 0 once it has been sent */
};

/* The endings that are the call's error, and not the command's exit. */
static const char *const error_codes[STATUS_COUNT] = {
    [STATUS_TIMEOUT] = "deadline_exceeded",
    [STATUS_BLOCKED] = "permission_denied",
    [STATUS_CANCELLED] = "canceled",
    [STATUS_INTERRUPTED] = "unavailable",
};

static void release_stream(void *state)
{
    struct command_stream *stream = state;
    feed_close(&stream->feed);
    free(stream);
}

static void add_event(struct buffer *out, const char *name, json_t *event)
{
    connect_add_message(out, json_pack("{s:{s:o}}", "event", name, event));
}

static void add_output(struct buffer *out, struct feed *feed, enum stream stream, struct bytes text)
{
    feed->sent[stream] += text.size;
    if (text.size)
        add_event(out, "data", json_pack("{s:o}", stream_names[stream], json_of_base64(text)));
}

/* Python's exception shows standard error, and JavaScript's shows `error`. */
static void add_exit(struct buffer *out, struct feed *feed, const json_t *job, struct bytes ending)
{
    auto_buffer struct buffer remarks = {0};
    if (report_status(job) == STATUS_MEMORY_LIMIT)
        report_add_line(&remarks, ending);
    report_add_denials(&remarks, job);
    add_output(out, feed, STREAM_STDERR, buffer_bytes(&remarks));

    int code = report_exit_code(job);
    add_event(out, "end",
              json_pack("{s:i, s:b, s:o, s:o*}", "exitCode", code, "exited",
                        !json_member(job, "signal"), "status", json_sprintf("exit status %d", code),
                        "error", code ? json_of_bytes(ending) : NULL));
}

static void add_end(struct buffer *out, struct feed *feed, const json_t *job)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        add_output(out, feed, stream, feed_unsent(feed, job, stream));
    auto_buffer struct buffer ending = {0};
    report_add_ending(&ending, job, &e2b_advice);
    buffer_resize(&ending, report_without_line_end(buffer_bytes(&ending)).size);
    const char *error_code = error_codes[report_status(job)];
    if (!error_code)
        add_exit(out, feed, job, buffer_bytes(&ending));
    connect_add_end(out, error_code, ending.data);
}

static int next_piece(struct request *request, struct buffer *out, struct error *err)
{
    struct command_stream *stream = request->state;
    if (stream->pid) {
        add_event(out, "start", json_pack("{s:i}", "pid", stream->pid));
        stream->pid = 0;
        return PIECE_MORE;
    }
    auto_feed_item struct feed_item item = {0};
    int r = feed_next(&stream->feed, &item, err);
    if (r < 0)
        return r;
    if (item.kind == FEED_OUTPUT)
        add_output(out, &stream->feed, item.stream, item.text);
    else if (item.kind == FEED_HEARTBEAT)
        add_event(out, "keepalive", json_object());
    else if (item.kind == FEED_END)
        add_end(out, &stream->feed, item.data);
    else if (item.kind == FEED_SANDBOX_GONE)
        connect_add_end(out, "unavailable", E2B_SANDBOX_GONE);
    return item.kind == FEED_END || item.kind == FEED_SANDBOX_GONE ? PIECE_LAST : PIECE_MORE;
}

int e2b_respond_command(struct request *request, int pid, struct job *job)
{
    struct command_stream *stream = NEW(struct command_stream);
    *stream = (struct command_stream){feed_open(request, job), pid};
    request_attach(request, stream, release_stream);
    return respond_stream(request, 200, CONNECT_STREAM_TYPE, next_piece);
}
