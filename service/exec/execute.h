/* These run one command in a ready sandbox, from start to end. */
#pragma once

#include "exec/observer.h"
#include "exec/ready_sandbox.h"

struct execution {
    struct bytes input;
    bool line_buffered;
    const struct limits *limits;
    const struct run_observer *observer;   /* It may be NULL. */
    const struct tool_runner *tools;       /* It may be NULL too. */
    const struct expectation *expectation; /* So may this. */
    bool stderr_to_stdout, raw_output;
    bool handles_stop_signal; /* See struct watch_spec. */
};

/* Gives the command its streams, runs it, and fills an initialised outcome except for its
 * files. */
void execute(struct ready_sandbox *ready, struct command_line *command,
             const struct execution *execution, struct outcome *outcome);

/* Starts a command before its program is known. It must wait on its descriptor 3 for one packet,
 * which comes when execute() is given this sandbox: the byte `line_buffered`, and then the value of
 * TOOLS_VARIABLE, if any. Nothing else is used of the command given then. What its start costs
 * counts for the program, as it would have otherwise. */
int execute_ahead(struct ready_sandbox *ready, struct command_line *command, struct error *err);
