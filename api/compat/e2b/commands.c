/* The process.Process service runs commands beside a sandbox's code. */
#include "api/compat/e2b/commands.h"

#include "api/compat/e2b/command_stream.h"
#include "api/compat/e2b/connect.h"
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/paths.h"
#include "api/compat/e2b/tokens.h"
#include "api/compat/job_report.h"
#include "api/http/routes/job_calls.h"
#include "base/alloc.h"
#include "base/json.h"
#include "base/text.h"
#include "sessions/commands.h"
#include <signal.h>
#include <stdio.h>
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
        r = field_env(process, "envs", &asked->program.env, err);
    if (r >= 0)
        r = job_request_finish(asked, err);
    if (r >= 0)
        *ret = TAKE(asked);
    return r;
}

static int read_size(const json_t *message, struct terminal_size *ret, struct error *err)
{
    json_t *pty = NULL, *size = NULL;
    int64_t columns = 80, rows = 24;
    int r = field_object((struct fields){message}, "pty", &pty, err);
    if (r >= 0)
        r = field_object((struct fields){pty, "pty"}, "size", &size, err);
    if (r >= 0)
        r = field_integer((struct fields){size, "pty.size"}, "cols", 0, UINT16_MAX, &columns, err);
    if (r >= 0)
        r = field_integer((struct fields){size, "pty.size"}, "rows", 0, UINT16_MAX, &rows, err);
    if (r >= 0)
        *ret = (struct terminal_size){(uint16_t)columns, (uint16_t)rows};
    return r;
}

/* Clients from before the field `stdin` expect it to be open. */
static int read_input(const json_t *message, struct command_options *options, struct error *err)
{
    bool is_open = true;
    int r = field_boolean((struct fields){message}, "stdin", &is_open, err);
    options->input = json_member(message, "pty") ? INPUT_TERMINAL
                     : is_open                   ? INPUT_PIPE
                                                 : INPUT_NONE;
    return r < 0 ? r : read_size(message, &options->size, err);
}

static int start_command(struct request *request, struct error *err)
{
    json_auto_t *message = NULL;
    int r = connect_read_message(request, &message, err);
    if (r < 0)
        return r;
    struct fields process = {json_object_get(message, "process"), "process"};
    struct command_options options = {0};
    struct submission submission = {.held_bytes = &request->held_bytes};
    auto_free char *directory = NULL;
    const char *tag = NULL;
    r = read_input(message, &options, err);
    if (r >= 0)
        r = field_text((struct fields){message}, "tag", &tag, err);
    if (r >= 0) /* The call's deadline is the command's too. */
        r = connect_read_timeout(request, &options.timeout_ms, err);
    if (r >= 0)
        r = e2b_read_path(e2b_directory(request->state), process, "cwd", &directory, err);
    if (r >= 0)
        r = read_job(request, process, &submission.request, err);
    if (r < 0)
        return r;
    json_auto_t *label = json_pack("{s:O, s:s*}", "config", process.object, "tag", tag);
    options.label = label;
    options.directory = directory;
    struct attachment command;
    r = session_start_command(request->state, &options, &submission, &command, err);
    return r < 0 ? r : e2b_respond_command(request, command);
}

struct tag_search {
    const char *tag;
    int pid;
};

static void match_tag(void *state, int pid, json_t *label)
{
    struct tag_search *search = state;
    const char *tag = json_text_member(label, "tag");
    if (!search->pid && tag && !strcmp(tag, search->tag))
        search->pid = pid;
}

/* Returns the id of the process that a message selects, by that id or by its tag. */
static int read_pid(struct session *session, const json_t *message, struct error *err)
{
    struct fields selector = {json_object_get(message, "process"), "process"};
    struct tag_search search = {0};
    int r = field_text(selector, "tag", &search.tag, err);
    if (r >= 0 && search.tag) {
        session_visit_commands(session, match_tag, &search);
        return search.pid
                   ? search.pid
                   : refuse(err, ERROR_NOT_FOUND, "No command has the tag \"%.100s\".", search.tag);
    }
    int64_t pid = 0;
    if (r >= 0)
        r = field_require(selector, "pid", err);
    if (r >= 0)
        r = field_integer(selector, "pid", 0, INT32_MAX, &pid, err);
    return r < 0 ? r : (int)pid;
}

static int attach_to_command(struct request *request, struct error *err)
{
    json_auto_t *message = NULL;
    int r = connect_read_message(request, &message, err);
    int pid = r < 0 ? r : read_pid(request->state, message, err);
    struct attachment command;
    r = pid < 0 ? pid : session_attach_to_command(request->state, pid, &command, err);
    return r < 0 ? r : e2b_respond_command(request, command);
}

static void add_process(void *processes, int pid, json_t *label)
{
    json_t *process = json_pack("{s:i}", "pid", pid);
    (void)json_object_update(process, label);
    (void)json_array_append_new(processes, process);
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

typedef int command_action(struct request *request, int pid, const json_t *message,
                           struct error *err);

static int act_on_command(struct request *request, command_action *act, struct error *err)
{
    json_auto_t *message = NULL;
    int r = body_object(request, &message, err);
    int pid = r < 0 ? r : read_pid(request->state, message, err);
    r = pid < 0 ? pid : act(request, pid, message, err);
    return r < 0 ? r : respond_json(request, 200, json_object());
}

static int signal_command(struct request *request, int pid, const json_t *message,
                          struct error *err)
{
    static const char *const names[] = {"SIGNAL_SIGTERM", "SIGNAL_SIGKILL", NULL};
    static const int numbers[] = {SIGTERM, SIGKILL};
    int choice = 0;
    int r = field_require((struct fields){message}, "signal", err);
    if (r >= 0)
        r = field_choice((struct fields){message}, "signal", names, &choice, err);
    return r < 0 ? r : session_signal_command(request->state, pid, numbers[choice], err);
}

static int write_to(struct request *request, struct session *session, int pid,
                    const json_t *message, struct error *err)
{
    struct fields input = {json_object_get(message, "input"), "input"};
    bool is_typed = json_member(input.object, "pty");
    const char *name = is_typed ? "pty" : "stdin";
    struct bytes encoded = bytes_of("");
    int r = field_require(input, name, err);
    if (r >= 0)
        r = field_bytes(input, name, &encoded, err);
    if (r < 0)
        return r;
    auto_buffer struct buffer data = {0};
    if (!base64_parse(&data, encoded))
        return refuse_field(err, field_name(input, name).text, "expected base64");
    struct hangup hangup = hangup_of(request);
    return session_write_to_command(session, pid, is_typed ? INPUT_TERMINAL : INPUT_PIPE,
                                    buffer_bytes(&data), &hangup, err);
}

static int write_input(struct request *request, int pid, const json_t *message, struct error *err)
{
    return write_to(request, request->state, pid, message, err);
}

static int close_input(struct request *request, int pid, const json_t *message, struct error *err)
{
    (void)message;
    return session_close_command_input(request->state, pid, err);
}

static int resize(struct request *request, int pid, const json_t *message, struct error *err)
{
    struct terminal_size size;
    int r = field_require((struct fields){message}, "pty", err);
    if (r >= 0)
        r = read_size(message, &size, err);
    return r < 0 ? r : session_resize_terminal(request->state, pid, size, err);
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

static int update_command(struct request *request, struct error *err)
{
    return act_on_command(request, resize, err);
}

/* StreamInput, whose body is a stream of frames. Only one is in memory at a time, and the next is
 * not read before the command has taken it. */

struct input_stream {
    /* A handle would keep an ended sandbox's files in memory for as long as the client was silent.
     */
    char session_id[ID_SIZE];
    int pid; /* It is 0 until a frame has named the command. */
};

static int begin_input(struct request *request, struct error *err)
{
    (void)err;
    struct input_stream *stream = NEW(struct input_stream);
    (void)snprintf(stream->session_id, sizeof stream->session_id, "%s", session_id(request->state));
    request_attach(request, stream, free);
    return 0;
}

static int take_frame(struct request *request, struct error *err)
{
    struct input_stream *stream = request->state;
    json_auto_t *message = NULL;
    auto_session struct session *session = NULL;
    int r = connect_read_message(request, &message, err);
    if (r >= 0)
        r = sessions_find_live(stream->session_id, &session, err);
    if (r < 0 || json_member(message, "keepalive"))
        return r;
    if (json_member(message, "start"))
        return stream->pid = read_pid(session, json_member(message, "start"), err);
    if (!stream->pid || !json_member(message, "data"))
        return refuse(err, ERROR_INVALID_REQUEST,
                      "The first frame must have \"start\", and each later one \"data\" or "
                      "\"keepalive\"");
    return write_to(request, session, stream->pid, json_member(message, "data"), err);
}

static int receive_input(struct request *request, struct bytes piece, struct error *err)
{
    const struct buffer *frame = &request->body;
    while (piece.size) {
        size_t size = MIN(piece.size, connect_frame_size(buffer_bytes(frame)) - frame->size);
        int r = body_collect(request, (struct bytes){piece.data, size}, err);
        piece = bytes_after(piece, size);
        if (r >= 0 && frame->size == connect_frame_size(buffer_bytes(frame))) {
            r = take_frame(request, err);
            body_release(request);
        }
        if (r < 0)
            return r;
    }
    return 0;
}

static int finish_input(struct request *request, struct error *err)
{
    if (request->body.size)
        return refuse(err, ERROR_INVALID_REQUEST, "The body ends in the middle of a frame");
    struct buffer frames = {0};
    connect_add_message(&frames, json_object());
    connect_add_end(&frames, NULL, NULL);
    return respond_buffer(request, 200, CONNECT_STREAM_TYPE, &frames);
}

static const struct route routes[] = {
    SANDBOX_ROUTE("POST", "/process.Process/Start", start_command),
    SANDBOX_ROUTE("POST", "/process.Process/Connect", attach_to_command),
    SANDBOX_ROUTE("POST", "/process.Process/List", list_commands),
    SANDBOX_ROUTE("POST", "/process.Process/Update", update_command),
    SANDBOX_ROUTE("POST", "/process.Process/SendSignal", send_signal),
    SANDBOX_ROUTE("POST", "/process.Process/SendInput", send_input),
    SANDBOX_ROUTE("POST", "/process.Process/StreamInput", finish_input, .begin = begin_input,
                  .receive = receive_input, .is_interactive = true),
    SANDBOX_ROUTE("POST", "/process.Process/CloseStdin", close_stdin),
};
ROUTES(routes, e2b_process_protocol);
