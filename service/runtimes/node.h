/* Starting Node. */
#pragma once

#include "runtimes/program.h"
#include "runtimes/system_root.h"
#include "sandbox/process.h"

#define NODE_SETUP "--require=" RUNTIME_DIRECTORY "/node/setup.js"
#define NODE_PROBE                                                                       \
    {                                                                                    \
        NODE_SETUP, "--print",                                                           \
            "`${process.versions.node} ${fs.readdirSync('/proc/self/task').length - 1}`" \
    }

void node_set_command(const struct program *program, bool is_warm, struct command_line *command);
bool node_suits_standby(const struct program *program);
