/* The stream of a command's events: its start, its output and its end. */
#pragma once

#include "api/http/server/request.h"
#include "sessions/commands.h"

/* Takes over `command`, and the session of a sandbox's request. The command goes on if the client
 * hangs up. */
int e2b_respond_command(struct request *request, struct attachment command);
