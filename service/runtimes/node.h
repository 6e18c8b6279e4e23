/* Starting Node. */
#pragma once

#include "runtimes/outcome.h"
#include "runtimes/program.h"
#include "runtimes/system_root.h"
#include "sandbox/process.h"

#define NODE_SETUP "--require=" RUNTIME_DIRECTORY "/node/setup.js"

void node_set_command(const struct program *program, struct command_line *command);
/* The probe prints Node's version, and how many threads it keeps for itself. */
void node_add_probe(const struct language *language, struct strings *argv);
int node_own_threads(const struct outcome *probe);
bool node_suits_standby(const struct program *program);
