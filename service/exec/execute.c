#include "exec/execute.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "exec/watch.h"
#include "sandbox/layout.h"

static int start(struct ready_sandbox *ready, struct command_line *command,
                 const struct execution *execution, struct error *err)
{
    if (execution->line_buffered)
        streams_buffer_by_lines(ready->streams, &command->env);
    memcpy(command->streams, ready->streams->theirs, sizeof command->streams);
    if (execution->stderr_to_stdout)
        command->streams[STDERR_FILENO] = command->streams[STDOUT_FILENO];
    return process_start(ready->process, command, err);
}

int execute_ahead(struct ready_sandbox *ready, struct command_line *command, struct error *err)
{
    auto_close int theirs = -1;
    int r = packet_pair(&ready->start_socket, &theirs);
    if (r < 0)
        return fail(err, -r, "cannot make a socket: %m");
    sandbox_set_in_use(ready->sandbox, false); /* It has its limits, but still waits for a job. */
    ready->is_prestarted = true;
    command->extra_fd = theirs;
    return start(ready, command, &(struct execution){.line_buffered = true}, err);
}

static void release_prestarted(const struct ready_sandbox *ready,
                               const struct command_line *command, bool line_buffered)
{
    const char *tools = variables_get(&command->env, TOOLS_VARIABLE);
    auto_buffer struct buffer packet = {0};
    buffer_add(&packet, &line_buffered, 1);
    buffer_add_text(&packet, tools ? tools : "");
    (void)packet_send(ready->start_socket, packet.data, packet.size, NULL, 0);
}

static int release_process(struct ready_sandbox *ready, struct command_line *command,
                           const struct execution *execution, struct error *err)
{
    int r = streams_set_input(ready->streams, execution->input, err);
    command->is_watched = execution->observer && execution->observer->act;
    process_set_watched(ready->process, command->is_watched);
    if (r >= 0 && ready->is_prestarted)
        release_prestarted(ready, command, execution->line_buffered);
    else if (r >= 0)
        r = start(ready, command, execution, err);
    streams_close_theirs(ready->streams);
    return r;
}

void execute(struct ready_sandbox *ready, struct command_line *command,
             const struct execution *execution, struct outcome *outcome)
{
    int64_t started_at = now_us();
    struct error err;
    auto_tool_server struct tool_server *tools = NULL;
    if (tool_server_open(ready->sandbox, execution->tools, &tools, &err) < 0 ||
        release_process(ready, command, execution, &err) < 0) {
        outcome_interrupt(outcome, &err);
        return;
    }
    struct watch_spec spec = {
        .sandbox = ready->sandbox,
        .process = ready->process,
        .uplink = ready->uplink,
        .baseline = ready->baseline,
        .started_at = started_at,
        .outputs = {ready->streams->ours[STREAM_STDOUT], ready->streams->ours[STREAM_STDERR]},
        .tools = tools,
        .limits = execution->limits,
        .expectation = execution->expectation,
        .raw_output = execution->raw_output,
        .env = &command->env,
        .stop = stop_for_good,
        .handles_stop_signal = execution->handles_stop_signal,
        .observer = execution->observer,
    };
    watch(&spec, outcome);
}
