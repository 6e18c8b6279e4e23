/* The process.Process service: commands that run beside a sandbox's code. */
#include "sessions/commands.h"

#include <signal.h>
#include <sys/param.h>

#include "api/compat/e2b/command_line.h"
#include "api/compat/e2b/command_stream.h"
#include "api/compat/e2b/connect.h"
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/paths.h"
#include "api/compat/e2b/tokens.h"
#include "base/json.h"
#include "base/text.h"

/* The call's deadline is the command's too. */
static int read_timeout(const struct request *request, int64_t *ret_ms, struct error *err)
{
    const char *header = request_header(request, "Connect-Timeout-Ms");
    int64_t most = config.max_limits.of[LIMIT_TIMEOUT_MS], ms = most;
    if (header && (!parse_integer(header, &ms) || ms < 0))
        return refuse_field(err, "Connect-Timeout-Ms", "expected a number of milliseconds");
    *ret_ms = ms ? MIN(ms, most) : most;
    return 0;
}

static int read_job(struct request *request, struct fields process, struct job_request **ret,
                    struct error *err)
{
    json_auto_t *code = NULL;
    int64_t timeout_ms = 0;
    int r = e2b_command_code(process, &code, err);
    if (r >= 0)
        r = read_timeout(request, &timeout_ms, err);
    if (r < 0)
        return r;
    json_auto_t *body =
        json_pack("{s:O, s:s, s:O?, s:{s:I}, s:{s:s}}", "code", code, "language", "bash", "env",
                  json_object_get(process.object, "envs"), "limits", "timeout_ms",
                  (json_int_t)timeout_ms, "metadata", "protocol", "e2b");
    return job_request_parse(body, REQUEST_SESSION_CALL, &request->caller,
                             session_limits(request->state), ret, err);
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
    return pid < 0 ? pid : e2b_respond_command(request, pid, job);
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
    return r < 0 ? r : e2b_respond_command(request, pid, job);
}

static int list_commands(struct request *request, struct error *err)
{
    int r = session_check(request->state, err);
    if (r < 0)
        return r;
    json_auto_t *commands = session_list_commands(request->state);
    json_t *processes = json_array();
    for (size_t i = 0; i < json_array_size(commands); i++) {
        const json_t *command = json_array_get(commands, i);
        (void)json_array_append_new(processes,
                                    json_pack("{s:O, s:O}", "pid", json_object_get(command, "pid"),
                                              "config", json_object_get(command, "label")));
    }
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
