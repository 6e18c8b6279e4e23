#include "sessions/interpreter.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/wire.h"
#include "host/system_root.h"
#include "languages/node.h"
#include "languages/python_site.h"

enum { EXIT_BY_SIGINT = 128 + SIGINT, EXIT_BY_SIGTERM = 128 + SIGTERM };

/* As in a notebook, a call is interrupted, and native code gets time to return and notice it. */
static const struct stop_policy interrupt = {SIGINT, true, 2000};

static void set_python_command(const struct session *session,
                               __attribute__((unused)) const struct language *language,
                               struct command_line *command)
{
    python_site_set_command(session_site(session), session->ready.is_warm,
                            RUNTIME_DIRECTORY "/python/session_main.py", command);
}

static void set_node_command(const struct session *session, const struct language *language,
                             struct command_line *command)
{
    node_set_session_command(language, &session->limits, command);
}

static const struct {
    const char *name;
    void (*set_command)(const struct session *session, const struct language *language,
                        struct command_line *command);
} kinds[INTERPRETER_COUNT] = {
    [INTERPRETER_PYTHON] = {"Python", set_python_command},
    [INTERPRETER_NODE] = {"JavaScript", set_node_command},
};

static void notice_death(struct interpreter *interpreter, struct session *session,
                         struct outcome *outcome)
{
    struct process_end end;
    struct error err;
    /* Init reports an end only once it has had a core, and the socket closes before that. */
    if (interpreter->process && (await_fd(interpreter->socket, POLLRDHUP, now_us()) != -ETIMEDOUT ||
                                 process_read_end(interpreter->process, &end, &err) != -EAGAIN))
        interpreter_discard(interpreter);
    if (!interpreter->is_lost || session_has_ended(session))
        return;
    interpreter->is_lost = false;
    outcome_warn(outcome, "session_reset",
                 "The %s interpreter has ended, and its variables and imports are gone. The "
                 "files are still there, and the session goes on with a new interpreter.",
                 kinds[interpreter->kind].name);
}

int interpreter_start(struct interpreter *interpreter, const struct context *context,
                      const struct language *language, const struct streams *streams,
                      struct error *err)
{
    struct session *session = context->session;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail(err, errno, "cannot make the interpreter's socket: %m");
    interpreter->socket = pair[0];
    auto_close int theirs = pair[1];
    (void)fcntl(interpreter->socket, F_SETFL, O_NONBLOCK);

    auto_command struct command_line command = COMMAND_INIT;
    strings_add_all(&command.env, &session->env);
    kinds[interpreter->kind].set_command(session, language, &command);
    strings_add(&command.argv, context->directory);
    memcpy(command.streams, streams->theirs, sizeof command.streams);
    command.extra_fd = theirs;
    int r = session_take_process(session, &interpreter->process, err);
    if (r >= 0)
        r = process_start_or_replace(interpreter->process, &command, err);
    if (r < 0)
        interpreter_stop(interpreter);
    return r;
}

static int send_call(struct interpreter *interpreter, struct call *call,
                     const struct context *context, struct channel *ret, struct error *err)
{
    call_share_pipes(call, interpreter->pipes);
    bool is_new = !interpreter->process;
    /* A new one has the call's streams from the first, so that a failed start explains itself. */
    int r = is_new ? interpreter_start(interpreter, context, call->program->language,
                                       &call->streams, err)
                   : 0;
    if (r < 0)
        return r;

    process_set_watched(interpreter->process, call->observer->act != NULL);
    auto_buffer struct buffer text = {0};
    wire_add(&text, call->program->code);
    wire_add_text(&text, call->session->marks_values ? SESSION_VALUE_MARK : "");
    wire_add_strings(&text, &call->program->args);
    for (size_t i = 0; i < call->env.count; i++)
        wire_add_text(&text, call->env.items[i]);

    const int *streams = call->streams.theirs;
    struct fds fds = {{streams[0], streams[1], streams[2]}, 3};
    bool is_typescript = call->program->language->session == SESSION_TYPESCRIPT;
    *ret = channel_to_interpreter(interpreter->socket);
    ret->whole_message_type = call->session->marks_values ? SESSION_WHOLE_MESSAGE : NULL;
    ret->is_starting = is_new && interpreter->kind == INTERPRETER_PYTHON;
    r = channel_send(ret, is_typescript ? "typescript" : "call", 0, buffer_bytes(&text), &fds);
    if (r == -EMSGSIZE)
        return fail(err, -r, "cannot send the call: %m");
    /* An interpreter that no longer listens is killed, and the watch then reports its end. */
    if (r < 0)
        process_signal(interpreter->process, SIGKILL, true);
    return 0;
}

static void watch_call(struct interpreter *interpreter, struct call *call, struct channel *channel)
{
    call_watch(call, interpreter->process, channel, interrupt);
    if (channel->names) {
        json_decref(interpreter->names);
        interpreter->names = TAKE(channel->names);
    }
    /* Without a cgroup, a call can be over by the time that it is seen to be past the limit. */
    if (call->outcome->status == STATUS_MEMORY_LIMIT &&
        sandbox_measure(call->session->ready.sandbox).past_memory_limit)
        interpreter_discard(interpreter);
    /* To the caller it is a timeout like any other, however it was delivered. */
    if (call->outcome->status == STATUS_TIMEOUT && call->outcome->exit_code == EXIT_BY_SIGINT)
        call->outcome->exit_code = EXIT_BY_SIGTERM;
}

void interpreters_notice_deaths(struct context *context, struct outcome *outcome)
{
    for (int kind = 0; kind < INTERPRETER_COUNT; kind++)
        notice_death(&context->interpreters[kind], context->session, outcome);
}

int interpreter_call(struct call *call, void *context, struct error *err)
{
    struct context *own = context;
    bool is_python = call->program->language->session == SESSION_PYTHON;
    struct interpreter *used =
        &own->interpreters[is_python ? INTERPRETER_PYTHON : INTERPRETER_NODE];
    auto_channel struct channel channel = channel_to_interpreter(-1);
    int r = send_call(used, call, own, &channel, err);
    if (r < 0)
        return r;
    context_note_running(own, used->process);
    watch_call(used, call, &channel);
    context_note_running(own, NULL);
    return 0;
}
