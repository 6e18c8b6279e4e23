#include "sessions/call.h"

#include <poll.h>
#include <signal.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "environments/environments.h"
#include "exec/workspace.h"
#include "host/isolation.h"
#include "languages/language_command.h"
#include "sessions/file_versions.h"
#include "sessions/memory.h"

static int write_inputs(const struct call *call, struct error *err)
{
    const struct program *program = call->program;
    int r = 0;
    for (size_t i = 0; r >= 0 && i < program->file_count; i++)
        r = session_account_upload(call->session, (int64_t)program->files[i].content.size, err);
    if (r < 0 || !program->file_count)
        return r;
    return workspace_write(call->session->ready.sandbox, program->files, program->file_count, err);
}

static int open_streams(struct call *call, struct error *err)
{
    int r = streams_open(&call->streams, err);
    if (r >= 0)
        r = streams_set_input(&call->streams, call->program->input, err);
    if (r >= 0)
        r = tool_server_open(call->session->ready.sandbox, call->observer->tools, &call->tools,
                             err);
    strings_add_all(&call->env, &call->program->env);
    tools_add_variable(call->program->tools, &call->env);
    if (r >= 0 && call->program->line_buffered)
        streams_buffer_by_lines(&call->streams, &call->env);
    return r;
}

void call_share_pipes(struct call *call, ino_t pipes[STREAM_COUNT])
{
    call->shared_pipes = pipes;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        int pipe =
            pipes[stream] ? sandbox_reclaim(call->session->ready.sandbox, pipes[stream]) : -1;
        pipes[stream] = 0;
        if (pipe >= 0 && streams_adopt(&call->streams, stream, pipe) >= 0 &&
            call->program->line_buffered)
            streams_buffer_by_lines(&call->streams, &call->env);
    }
}

static void close_streams(struct call *call)
{
    streams_close_theirs(&call->streams);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        /* A process that lives on still has the pipe, and would die of SIGPIPE at its next
         * line. */
        int pipe = call->streams.ours[stream];
        if (pipe < 0 || call->has_terminal || await_fd(pipe, 0, now_us()) != -ETIMEDOUT)
            continue;
        sandbox_discard(call->session->ready.sandbox, pipe);
        struct stat status;
        if (call->shared_pipes && fstat(pipe, &status) == 0)
            call->shared_pipes[stream] = status.st_ino;
    }
    streams_close(&call->streams);
    tool_server_free(&call->tools);
    strings_free(&call->env);
}

void call_watch(struct call *call, struct process *process, struct channel *channel,
                struct stop_policy stop)
{
    streams_close_theirs(&call->streams);
    struct watch_spec spec = {
        .sandbox = call->session->ready.sandbox,
        .process = process,
        .uplink = call->session->ready.uplink,
        .baseline = call->baseline,
        .started_at = call->started_at,
        .outputs = {call->streams.ours[STREAM_STDOUT], call->streams.ours[STREAM_STDERR]},
        .has_terminal = call->has_terminal,
        .sink = call->sink,
        .is_background = call->sink,
        .channel = channel,
        .tools = call->tools,
        .limits = &call->program->limits,
        .expectation = &call->program->expectation,
        .env = &call->env,
        .session_env = &call->session->env,
        .stop = stop,
        .handles_stop_signal = true,
        .observer = call->observer,
    };
    watch(&spec, call->outcome);
}

void call_describe_bash(const struct call *call, const char *script, struct command_line *command)
{
    strings_add(&command->argv, call->program->language->run.items[0]);
    strings_add(&command->argv, "-c");
    strings_add(&command->argv, script);
    strings_add(&command->argv, "bash");
    strings_add_all(&command->argv, &call->program->args);

    auto_strings struct strings own = command->env;
    command->env = (struct strings){0};
    strings_add_all(&command->env, &call->session->env);
    variables_put_all(&command->env, &own);
    language_add_buffering_variables(call->program, &command->env);
    command->is_watched = call->observer->act != NULL;
    memcpy(command->streams, call->streams.theirs, sizeof command->streams);
}

static void perform_and_collect(struct call *call,
                                int (*perform)(struct call *, void *, struct error *),
                                void *context)
{
    const struct sandbox *sandbox = call->session->ready.sandbox;
    struct error err;
    if (write_inputs(call, &err) < 0) {
        /* An earlier call can have filled the disk, or put a directory in a file's place. */
        outcome_fail(call->outcome, STATUS_FAILED, "Nothing ran: %s.", err.message);
        call->outcome->exit_code = 1;
        return;
    }
    __attribute__((cleanup(file_versions_free))) struct file_versions before =
        file_versions_read(sandbox);
    uplink_renew(call->session->ready.uplink);
    call->baseline = sandbox_measure(sandbox);
    call->started_at = now_us();
    if (open_streams(call, &err) < 0 || perform(call, context, &err) < 0)
        outcome_interrupt(call->outcome, &err);
    close_streams(call);
    workspace_collect(sandbox, &(struct unchanged_test){&before, .by_status = file_versions_have},
                      call->outcome);
    environments_explain(session_host(call->session).environment, call->outcome);
    isolation_warn_of_limits(&call->program->limits, call->outcome);
}

/* These are the outcomes that a call can have when its sandbox is ended under it. */
static bool was_cut_short(const struct outcome *outcome)
{
    return outcome->status == STATUS_QUEUED || outcome->status == STATUS_INTERRUPTED ||
           (outcome->status == STATUS_FAILED && outcome->signal == SIGKILL);
}

void call_run(struct session *session, const struct program *program,
              const struct run_observer *observer, struct outcome *outcome,
              int (*perform)(struct call *call, void *context, struct error *err), void *context)
{
    struct call call = {session, program, observer, outcome, STREAMS_INIT};
    struct error ended;
    if (session_check_sandbox(session, &ended) >= 0) {
        session_deliver_notice(session, outcome);
        perform_and_collect(&call, perform, context);
        (void)session_account(session);
    }
    if (session_check_sandbox(session, &ended) < 0 && was_cut_short(outcome)) {
        outcome->signal = 0;
        outcome->exit_code = NO_EXIT_CODE;
        outcome_fail(outcome, STATUS_CANCELLED, "%s", ended.message);
    }
}
