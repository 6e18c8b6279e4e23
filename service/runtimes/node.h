/* The "node" warm start: how Node is started, and which programs a prestarted one can run. */
#pragma once

#include "runtimes/run.h"
#include "sandbox/process.h"

void node_set_command(const struct program *program, struct command_line *command);
/* Adds the flag that makes that command run its file as an ES module. */
void node_add_module_flag(struct command_line *command);
/* Whether the program is an ES module that this version of Node would not recognise. To find out,
 * it may have Node parse the code in a sandbox. */
bool node_needs_module_flag(const struct program *program, const struct run_observer *observer);
bool node_suits_standby(const struct program *program);

/* The probe prints Node's version, and how many threads it keeps for itself. */
void node_add_probe(const struct language *language, struct strings *argv);
int node_own_threads(const struct outcome *probe);
