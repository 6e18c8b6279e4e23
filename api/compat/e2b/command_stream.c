#include "api/compat/e2b/command_stream.h"

#include <inttypes.h>

#include "api/compat/e2b/connect.h"
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/remarks.h"
#include "api/http/routes/job_calls.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/json.h"

struct command_stream {
    struct session *session;
    struct attachment command;
    bool has_begun;
    int64_t keepalive_at;
};

/* These statuses are reported as an error of the call, and not as the command's exit. */
static const char *const error_codes[STATUS_COUNT] = {
    [STATUS_TIMEOUT] = "deadline_exceeded", [STATUS_BLOCKED] = "permission_denied",
    [STATUS_STOPPED] = "permission_denied", [STATUS_CANCELLED] = "canceled",
    [STATUS_INTERRUPTED] = "unavailable",
};

static void release_stream(void *state)
{
    struct command_stream *stream = state;
    attachment_close(&stream->command);
    session_release(stream->session);
    free(stream);
}

static void add_event(struct buffer *out, const char *name, json_t *event)
{
    connect_add_message(out, json_pack("{s:{s:o}}", "event", name, event));
}

static void add_output(struct buffer *out, const struct attachment *command, enum stream stream,
                       struct bytes data)
{
    const char *name = command->has_terminal ? "pty" : stream_names[stream];
    if (!data.size)
        return;
    /* Base64 needs no escaping, and a JSON library's check of that would be most of the work. */
    auto_buffer struct buffer text = {0};
    buffer_format(&text, "{\"event\":{\"data\":{\"%s\":\"", name);
    base64_add(&text, data);
    buffer_add_text(&text, "\"}}}");
    connect_add_text(out, buffer_bytes(&text));
}

/* Adds lines of the service's own. A terminal needs a carriage return with each. */
static void add_remarks(struct buffer *out, const struct attachment *command, struct bytes lines)
{
    auto_buffer struct buffer text = {0};
    for (size_t i = 0; i < lines.size; i++) {
        if (command->has_terminal && lines.data[i] == '\n')
            buffer_add_text(&text, "\r");
        buffer_add(&text, lines.data + i, 1);
    }
    add_output(out, command, STREAM_STDERR, buffer_bytes(&text));
}

static void add_start(struct buffer *out, const struct attachment *command)
{
    add_event(out, "start", json_pack("{s:i}", "pid", command->pid));
    int64_t missed = output_reader_missed(command->output);
    auto_free char *marker = xformat("[... %" PRId64 " earlier bytes omitted ...]\n", missed);
    if (missed)
        add_remarks(out, command, bytes_of(marker));
}

/* Python's exception shows standard error, and JavaScript's shows `error`. */
static void add_exit(struct buffer *out, const struct attachment *command,
                     const struct job_result *job, struct bytes reason)
{
    auto_buffer struct buffer remarks = {0};
    auto_buffer struct buffer error = {0};
    report_add_line(job->status == STATUS_MEMORY_LIMIT ? &remarks : &error, reason);
    e2b_add_remarks(&remarks, job);
    report_add_line(&error, buffer_bytes(&remarks));
    if (command->has_terminal || e2b_may_add_to_stderr(job))
        add_remarks(out, command, buffer_bytes(&remarks));

    int code = report_exit_code(job);
    add_event(out, "end",
              json_pack("{s:i, s:b, s:o, s:o*}", "exitCode", code, "exited", !job->signal, "status",
                        json_sprintf("exit status %d", code), "error",
                        error.size ? json_of_bytes(report_without_line_end(buffer_bytes(&error)))
                                   : NULL));
}

static void add_end(struct buffer *out, const struct attachment *command,
                    const struct job_result *job)
{
    auto_buffer struct buffer reason = {0};
    report_add_error(&reason, job, &e2b_advice);
    buffer_resize(&reason, report_without_line_end(buffer_bytes(&reason)).size);
    const char *error_code = error_codes[job->status];
    if (!error_code)
        add_exit(out, command, job, buffer_bytes(&reason));
    connect_add_end(out, error_code, reason.data);
}

static int end_stream(struct request *request, struct buffer *out, struct error *err)
{
    struct command_stream *stream = request->state;
    int64_t deadline = deadline_in_ms(HANGUP_CHECK_MS);
    struct error ended;
    bool has_sandbox = session_check(stream->session, &ended) >= 0;
    if ((has_sandbox && !request_await_client(request, deadline)) ||
        !job_wait(stream->command.job, deadline))
        return PIECE_MORE;
    auto_result struct job_result job = {0};
    int r = read_result(request, stream->command.job, &job, err);
    if (r < 0)
        return r;
    if (job.status != STATUS_SUCCEEDED && session_check(stream->session, &ended) < 0)
        connect_add_end(out, "unavailable", E2B_SANDBOX_GONE);
    else
        add_end(out, &stream->command, &job);
    return PIECE_LAST;
}

/* Python's client reads a background command's output only when it is asked to wait for it, which
 * may be much later, or never. That is harmless until the command has to wait for the client. */
static bool may_stall(void *state)
{
    struct command_stream *stream = state;
    struct error ended;
    return session_check(stream->session, &ended) >= 0 &&
           !output_reader_holds_up_command(stream->command.output);
}

static int next_piece(struct request *request, struct buffer *out, struct error *err)
{
    struct command_stream *stream = request->state;
    if (!stream->has_begun) {
        stream->has_begun = true;
        add_start(out, &stream->command);
        return PIECE_MORE;
    }
    auto_buffer struct buffer data = {0};
    enum stream from = STREAM_STDOUT;
    if (output_reader_next(stream->command.output, deadline_in_ms(HANGUP_CHECK_MS), &from, &data) ==
        OUTPUT_ENDED)
        return end_stream(request, out, err);
    add_output(out, &stream->command, from, buffer_bytes(&data));
    if (!out->size && now_us() >= stream->keepalive_at)
        add_event(out, "keepalive", json_object());
    if (out->size)
        stream->keepalive_at = deadline_in_ms(CONNECT_KEEPALIVE_MS);
    return PIECE_MORE;
}

int e2b_respond_command(struct request *request, struct attachment command)
{
    request_log_id(request, job_id(command.job));
    struct command_stream *stream = NEW(struct command_stream);
    *stream = (struct command_stream){TAKE(request->state), command,
                                      .keepalive_at = deadline_in_ms(CONNECT_KEEPALIVE_MS)};
    request_attach(request, stream, release_stream);
    request_excuse_stalls(request, may_stall);
    return respond_stream(request, 200, CONNECT_STREAM_TYPE, next_piece);
}
