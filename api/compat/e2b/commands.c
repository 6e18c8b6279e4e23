/* The process.Process service runs commands beside a sandbox's code. */
#include "api/compat/e2b/commands.h"

#include "api/compat/e2b/connect.h"
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/feed.h"
#include "api/compat/e2b/paths.h"
#include "api/compat/e2b/tokens.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "sessions/commands.h"
#include <signal.h>
#include <sys/param.h>

static bool is_word(const json_t *args, size_t index, const char *word)
{
    return bytes_equal(json_bytes(json_array_get(args, index)), bytes_of(word));
}

/* Clients send a command as `bash -l -c SCRIPT`. Returns that script, or NULL for another form. */
static json_t *script_of(const char *program, const json_t *args)
{
    size_t flag = is_word(args, 0, "-l") ? 1 : 0;
    bool is_bash = !strcmp(program, "/bin/bash") || !strcmp(program, "bash");
    bool is_script = is_word(args, flag, "-c") && json_array_size(args) == flag + 2;
    return is_bash && is_script ? json_array_get(args, flag + 1) : NULL;
}

static void add_quoted(struct buffer *code, const char *word)
{
    buffer_add_text(code, " '");
    for (; *word; word++) {
        if (*word == '\'')
            buffer_add_text(code, "'\\''");
        else
            buffer_add(code, word, 1);
    }
    buffer_add_text(code, "'");
}

int e2b_command_code(struct fields process, struct buffer *code, struct error *err)
{
    const char *program = "";
    json_t *args = NULL;
    int r = field_require(process, "cmd", err);
    if (r >= 0)
        r = field_text(process, "cmd", &program, err);
    if (r >= 0)
        r = field_array(process, "args", &args, err);
    for (size_t i = 0; r >= 0 && i < json_array_size(args); i++)
        r = expect_text(json_array_get(args, i), field_element("args", i).text, err);
    if (r < 0)
        return r;

    json_t *script = script_of(program, args);
    if (script) {
        buffer_add_text(code, json_string_value(script));
        return 0;
    }
    buffer_add_text(code, "exec");
    add_quoted(code, program);
    for (size_t i = 0; i < json_array_size(args); i++)
        add_quoted(code, json_string_value(json_array_get(args, i)));
    return 0;
}

struct command_stream {
    struct feed feed;
    int pid; /* It becomes 0 once it has been sent. */
};

/* These statuses are reported as an error of the call, and not as the command's exit. */
static const char *const error_codes[STATUS_COUNT] = {
    [STATUS_TIMEOUT] = "deadline_exceeded",
    [STATUS_BLOCKED] = "permission_denied",
    [STATUS_STOPPED] = "permission_denied",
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
static void add_exit(struct buffer *out, struct feed *feed, const struct job_result *job,
                     struct bytes reason)
{
    auto_buffer struct buffer remarks = {0};
    if (job->status == STATUS_MEMORY_LIMIT)
        report_add_line(&remarks, reason);
    report_add_denials(&remarks, job);
    add_output(out, feed, STREAM_STDERR, buffer_bytes(&remarks));

    int code = report_exit_code(job);
    add_event(out, "end",
              json_pack("{s:i, s:b, s:o, s:o*}", "exitCode", code, "exited", !job->signal, "status",
                        json_sprintf("exit status %d", code), "error",
                        code ? json_of_bytes(reason) : NULL));
}

static void add_end(struct buffer *out, struct feed *feed, const struct job_result *job)
{
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        add_output(out, feed, stream, feed_unsent(feed, stream));
    auto_buffer struct buffer reason = {0};
    report_add_error(&reason, job, &e2b_advice);
    buffer_resize(&reason, report_without_line_end(buffer_bytes(&reason)).size);
    const char *error_code = error_codes[job->status];
    if (!error_code)
        add_exit(out, feed, job, buffer_bytes(&reason));
    connect_add_end(out, error_code, reason.data);
}

static int next_piece(struct request *request, struct buffer *out, struct error *err)
{
    struct command_stream *stream = request->state;
    if (stream->pid) {
        add_event(out, "start", json_pack("{s:i}", "pid", stream->pid));
        stream->pid = 0;
        return PIECE_MORE;
    }
    auto_event struct job_event event = {0};
    int kind = feed_next(&stream->feed, &event, err);
    if (kind < 0)
        return kind;
    if (kind == FEED_OUTPUT)
        add_output(out, &stream->feed, event.stream, buffer_bytes(&event.text));
    else if (kind == FEED_HEARTBEAT)
        add_event(out, "keepalive", json_object());
    else if (kind == FEED_END)
        add_end(out, &stream->feed, &stream->feed.result);
    else if (kind == FEED_SANDBOX_GONE)
        connect_add_end(out, "unavailable", E2B_SANDBOX_GONE);
    return kind == FEED_END || kind == FEED_SANDBOX_GONE ? PIECE_LAST : PIECE_MORE;
}

/* Answers with a command's events, from its start. Takes over `job`, which goes on if the client
 * hangs up. */
static int respond_command(struct request *request, int pid, struct job *job)
{
    struct command_stream *stream = NEW(struct command_stream);
    *stream = (struct command_stream){feed_open(request, job), pid};
    request_attach(request, stream, release_stream);
    return respond_stream(request, 200, CONNECT_STREAM_TYPE, next_piece);
}

/* The call's deadline is the command's too. */
static int read_timeout(const struct request *request, int64_t *ret_ms, struct error *err)
{
    const char *header = request_header(request, "Connect-Timeout-Ms");
    int64_t max = config.max_limits.of[LIMIT_TIMEOUT_MS], ms = max;
    if (header && (!parse_integer(header, &ms) || ms < 0))
        return refuse_field(err, "Connect-Timeout-Ms", "expected a number of milliseconds");
    *ret_ms = ms ? MIN(ms, max) : max;
    return 0;
}

static int read_job(struct request *request, struct fields process, struct job_request **ret,
                    struct error *err)
{
    auto_request struct job_request *asked =
        job_request_new(REQUEST_SESSION_CALL, &request->caller, session_limits(request->state));
    asked->program.language = language_find("bash");
    asked->metadata = protocol_metadata("e2b");
    auto_buffer struct buffer code = {0};
    int r = e2b_command_code(process, &code, err);
    asked->program.code = buffer_bytes(&code);
    if (r >= 0)
        r = read_timeout(request, &asked->program.limits.of[LIMIT_TIMEOUT_MS], err);
    if (r >= 0)
        r = field_env(process, "envs", &asked->program.env, err);
    if (r >= 0)
        r = job_request_finish(asked, err);
    if (r >= 0)
        *ret = TAKE(asked);
    return r;
}

static int start_command(struct request *request, struct error *err)
{
    json_auto_t *message = NULL;
    int r = connect_read_message(request, &message, err);
    if (r < 0)
        return r;
    if (json_member(message, "pty"))
        return e2b_refuse_feature(err, "pty", "terminals");

    struct fields process = {json_object_get(message, "process"), "process"};
    struct command_options options = {.label = json_object_get(message, "process")};
    struct submission submission = {.held_bytes = &request->held_bytes};
    auto_free char *directory = NULL;
    r = field_boolean((struct fields){message}, "stdin", &options.keeps_input_open, err);
    if (r >= 0)
        r = e2b_read_path(process, "cwd", &directory, err);
    if (r >= 0)
        r = read_job(request, process, &submission.request, err);
    if (r < 0)
        return r;
    options.directory = directory;
    struct job *job = NULL;
    int pid = session_start_command(request->state, &options, &submission, &job, err);
    return pid < 0 ? pid : respond_command(request, pid, job);
}

/* Returns the process id that a message selects. */
static int read_pid(const json_t *message, struct error *err)
{
    struct fields selector = {json_object_get(message, "process"), "process"};
    int64_t pid = 0;
    int r = field_require(selector, "pid", err);
    if (r >= 0)
        r = field_integer(selector, "pid", 0, INT32_MAX, &pid, err);
    return r < 0 ? r : (int)pid;
}

static int attach_to_command(struct request *request, struct error *err)
{
    json_auto_t *message = NULL;
    int r = connect_read_message(request, &message, err);
    int pid = r < 0 ? r : read_pid(message, err);
    struct job *job = NULL;
    r = pid < 0 ? pid : session_find_command(request->state, pid, &job, err);
    return r < 0 ? r : respond_command(request, pid, job);
}

static void add_process(void *processes, int pid, json_t *label)
{
    (void)json_array_append_new(processes, json_pack("{s:i, s:O?}", "pid", pid, "config", label));
}

static int list_commands(struct request *request, struct error *err)
{
    int r = session_check(request->state, err);
    if (r < 0)
        return r;
    json_t *processes = json_array();
    session_visit_commands(request->state, add_process, processes);
    return respond_json(request, 200, json_pack("{s:o}", "processes", processes));
}

typedef int command_action(struct session *session, int pid, const json_t *message,
                           struct error *err);

static int act_on_command(struct request *request, command_action *act, struct error *err)
{
    json_auto_t *message = NULL;
    int r = body_object(request, &message, err);
    int pid = r < 0 ? r : read_pid(message, err);
    r = pid < 0 ? pid : act(request->state, pid, message, err);
    return r < 0 ? r : respond_json(request, 200, json_object());
}

static int signal_command(struct session *session, int pid, const json_t *message,
                          struct error *err)
{
    static const char *const names[] = {"SIGNAL_SIGTERM", "SIGNAL_SIGKILL", NULL};
    static const int numbers[] = {SIGTERM, SIGKILL};
    int choice = 0;
    int r = field_require((struct fields){message}, "signal", err);
    if (r >= 0)
        r = field_choice((struct fields){message}, "signal", names, &choice, err);
    return r < 0 ? r : session_signal_command(session, pid, numbers[choice], err);
}

static int write_input(struct session *session, int pid, const json_t *message, struct error *err)
{
    const json_t *input = json_object_get(message, "input");
    if (json_member(input, "pty"))
        return e2b_refuse_feature(err, "input.pty", "terminals");
    struct bytes encoded = bytes_of("");
    int r = field_bytes((struct fields){input, "input"}, "stdin", &encoded, err);
    if (r < 0)
        return r;
    auto_buffer struct buffer data = {0};
    if (!base64_parse(&data, encoded))
        return refuse_field(err, "input.stdin", "expected base64");
    return session_write_to_command(session, pid, buffer_bytes(&data), err);
}

static int close_input(struct session *session, int pid, const json_t *message, struct error *err)
{
    (void)message;
    return session_close_command_input(session, pid, err);
}

static int send_signal(struct request *request, struct error *err)
{
    return act_on_command(request, signal_command, err);
}

static int send_input(struct request *request, struct error *err)
{
    return act_on_command(request, write_input, err);
}

static int close_stdin(struct request *request, struct error *err)
{
    return act_on_command(request, close_input, err);
}

static const struct route routes[] = {
    SANDBOX_ROUTE("POST", "/process.Process/Start", start_command),
    SANDBOX_ROUTE("POST", "/process.Process/Connect", attach_to_command),
    SANDBOX_ROUTE("POST", "/process.Process/List", list_commands),
    SANDBOX_ROUTE("POST", "/process.Process/SendSignal", send_signal),
    SANDBOX_ROUTE("POST", "/process.Process/SendInput", send_input),
    SANDBOX_ROUTE("POST", "/process.Process/CloseStdin", close_stdin),
};
ROUTES(routes, e2b_process_protocol);
