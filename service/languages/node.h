/* The "node" warm start. Node cannot be forked, so a few are prestarted in ready sandboxes, and
 * each waits just before it would open the program. A language has them from its first use until it
 * falls idle. */
#pragma once

#include "exec/outcome.h"
#include "exec/ready_sandbox.h"
#include "languages/program.h"

void node_set_command(const struct program *program, struct command_line *command);
/* Starts a session's interpreter, whose directory the caller adds. */
void node_set_session_command(const struct language *language, const struct limits *limits,
                              struct command_line *command);

void node_pools_start(void);
void node_pools_stop(void);
/* Whether the command that was started ahead is the one that this program would get. */
bool node_can_be_prestarted(const struct program *program);
/* If no Node is waiting, the sandbox is an ordinary cold one. */
int node_take_prestarted(const struct program *program, const struct limits *limits,
                         struct ready_sandbox *ret, struct error *err);
/* After a run that failed, tells whether Node died before it was told to open the program. */
bool node_missed_program(const struct ready_sandbox *ready);

/* The probe prints Node's version, and how many threads it keeps for itself. */
void node_add_probe(const struct language *language, struct strings *argv);
int node_own_threads(const struct outcome *probe);
