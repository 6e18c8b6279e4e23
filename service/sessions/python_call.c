/* These are calls to a context's Python, which runs
 * languages/inside/python/_cordon/session.py. */
#include <fcntl.h>
#include <signal.h>

#include "base/cleanup.h"
#include "base/wire.h"
#include "host/system_root.h"
#include "languages/python_site.h"
#include "sessions/context.h"

enum { EXIT_BY_SIGINT = 128 + SIGINT, EXIT_BY_SIGTERM = 128 + SIGTERM };

/* As in a notebook, a call gets KeyboardInterrupt, and time for C code to return and notice
 * it. */
static const struct stop_policy interrupt = {SIGINT, true, 2000};

void python_notice_death(struct context *context, struct outcome *outcome)
{
    struct process_end end;
    struct error err;
    if (context->python && process_read_end(context->python, &end, &err) != -EAGAIN)
        python_discard(context);
    if (!context->has_lost_python || session_has_ended(context->session))
        return;
    context->has_lost_python = false;
    outcome_warn(outcome, "session_reset",
                 "The Python interpreter has ended, and its variables and imports are gone. The "
                 "files are still there, and the session goes on with a new interpreter.");
}

/* The interpreter has the call's streams from the first, so that a failed start explains
 * itself. */
static int start_python(struct context *context, const struct call *call, struct error *err)
{
    struct session *session = context->session;
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return fail(err, errno, "cannot make the interpreter's socket: %m");
    context->python_socket = pair[0];
    auto_close int theirs = pair[1];
    (void)fcntl(context->python_socket, F_SETFL, O_NONBLOCK);

    auto_command struct command_line command = COMMAND_INIT;
    strings_add_all(&command.env, &session->env);
    python_site_set_command(session_site(session), session->ready.is_warm,
                            RUNTIME_DIRECTORY "/python/session_main.py", &command);
    strings_add(&command.argv, context->directory);
    memcpy(command.streams, call->streams.theirs, sizeof command.streams);
    command.extra_fd = theirs;
    int r = session_take_process(session, &context->python, err);
    if (r >= 0)
        r = process_start_or_replace(context->python, &command, err);
    if (r < 0)
        python_stop(context);
    return r;
}

static int send_call(const struct context *context, struct channel *channel,
                     const struct call *call, struct error *err)
{
    auto_buffer struct buffer text = {0};
    wire_add(&text, call->program->code);
    wire_add_text(&text, call->session->marks_values ? SESSION_VALUE_MARK : "");
    wire_add_strings(&text, &call->program->args);
    for (size_t i = 0; i < call->env.count; i++)
        wire_add_text(&text, call->env.items[i]);

    const int *streams = call->streams.theirs;
    struct fds fds = {{streams[0], streams[1], streams[2]}, 3};
    int r = channel_send(channel, "call", 0, buffer_bytes(&text), &fds);
    if (r == -EMSGSIZE)
        return fail(err, -r, "cannot send the call: %m");
    /* An interpreter that no longer listens is killed, and the watch then reports its end. */
    if (r < 0)
        process_signal(context->python, SIGKILL, true);
    return 0;
}

int python_call(struct call *call, void *context, struct error *err)
{
    struct context *own = context;
    int r = own->python ? 0 : start_python(own, call, err);
    auto_channel struct channel channel = channel_to_interpreter(own->python_socket);
    if (r >= 0)
        r = send_call(own, &channel, call, err);
    if (r < 0)
        return r;
    context_note_running(own, own->python);
    call_watch(call, own->python, &channel, interrupt);
    context_note_running(own, NULL);
    /* Without a cgroup, a call can be over by the time that it is seen to be past the limit. */
    if (call->outcome->status == STATUS_MEMORY_LIMIT &&
        sandbox_measure(call->session->ready.sandbox).past_memory_limit)
        python_discard(own);
    /* To the caller it is a timeout like any other, however it was delivered. */
    if (call->outcome->status == STATUS_TIMEOUT && call->outcome->exit_code == EXIT_BY_SIGINT)
        call->outcome->exit_code = EXIT_BY_SIGTERM;
    return 0;
}
