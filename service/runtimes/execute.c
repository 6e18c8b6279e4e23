#include "runtimes/execute.h"

#include "runtimes/preloads.h"
#include "runtimes/python_site.h"
#include "runtimes/streams.h"
#include "runtimes/watch.h"

static int start(struct seat *seat, struct command_line *command, const struct execution *execution,
                 struct streams *streams, struct error *err)
{
    int r = streams_open(streams, execution->input, err);
    if (r < 0)
        return r;
    if (execution->line_buffered)
        streams_buffer_by_lines(streams, &command->env);
    memcpy(command->streams, streams->theirs, sizeof command->streams);
    r = process_start(seat->process, command, err);
    streams_close_theirs(streams);
    return r;
}

void execute(struct seat *seat, struct command_line *command, const struct execution *execution,
             struct outcome *outcome)
{
    auto_streams struct streams streams = STREAMS_INIT;
    struct error err;
    if (start(seat, command, execution, &streams, &err) < 0) {
        outcome_interrupt(outcome, &err);
        return;
    }
    struct watch_spec spec = {
        .sandbox = seat->sandbox,
        .process = seat->process,
        .baseline = seat->baseline,
        .outputs = {streams.ours[STREAM_STDOUT], streams.ours[STREAM_STDERR]},
        .call_fd = -1,
        .limits = execution->limits,
        .stop = stop_for_good,
        .observer = execution->observer,
    };
    watch(&spec, outcome);
}

void execute_own(struct command_line *command, const struct limits *limits, struct outcome *outcome)
{
    auto_seat struct seat seat = {0};
    struct error err;
    if (python_site_take_seat(NULL, PRELOAD_NONE, NULL, 0, limits, &seat, &err) < 0) {
        outcome_fail(outcome, STATUS_INTERRUPTED, "%s", err.message);
        return;
    }
    python_site_add_variables(NULL, &command->env);
    execute(&seat, command, &(struct execution){.limits = limits}, outcome);
}
