#include "runtimes/execute.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "runtimes/watch.h"

static int start(struct seat *seat, struct command_line *command, bool line_buffered,
                 struct error *err)
{
    if (line_buffered)
        streams_buffer_by_lines(seat->streams, &command->env);
    memcpy(command->streams, seat->streams->theirs, sizeof command->streams);
    return process_start(seat->process, command, err);
}

int execute_ahead(struct seat *seat, struct command_line *command, struct error *err)
{
    auto_close int theirs = -1;
    int r = packet_pair(&seat->start_socket, &theirs);
    if (r < 0)
        return fail(err, -r, "cannot make a socket: %m");
    sandbox_set_in_use(seat->sandbox, false); /* It has its limits, but still waits for a job. */
    seat->is_standing_by = true;
    command->extra_fd = theirs;
    return start(seat, command, true, err);
}

static int release_process(struct seat *seat, struct command_line *command,
                           const struct execution *execution, struct error *err)
{
    int r = streams_set_input(seat->streams, execution->input, err);
    if (r >= 0 && seat->is_standing_by)
        (void)packet_send(seat->start_socket, &execution->line_buffered, 1, NULL, 0);
    else if (r >= 0)
        r = start(seat, command, execution->line_buffered, err);
    streams_close_theirs(seat->streams);
    return r;
}

void execute(struct seat *seat, struct command_line *command, const struct execution *execution,
             struct outcome *outcome)
{
    int64_t started_at = now_us();
    struct error err;
    if (release_process(seat, command, execution, &err) < 0) {
        outcome_interrupt(outcome, &err);
        return;
    }
    struct watch_spec spec = {
        .sandbox = seat->sandbox,
        .process = seat->process,
        .baseline = seat->baseline,
        .started_at = started_at,
        .outputs = {seat->streams->ours[STREAM_STDOUT], seat->streams->ours[STREAM_STDERR]},
        .call_fd = -1,
        .limits = execution->limits,
        .env = &command->env,
        .stop = stop_for_good,
        .observer = execution->observer,
    };
    watch(&spec, outcome);
}
