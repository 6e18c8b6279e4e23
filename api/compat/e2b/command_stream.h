#pragma once

#include "api/http/request.h"
#include "jobs/jobs.h"

/* Answers a sandbox's request with a command's events, from its start. Takes over `job`, which goes
 * on if the client hangs up. */
int e2b_respond_command(struct request *request, int pid, struct job *job);
