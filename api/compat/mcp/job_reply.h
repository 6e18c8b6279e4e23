#pragma once

#include "api/compat/mcp/reply.h"
#include "api/http/request.h"
#include "jobs/jobs.h"

/* Tells a model all that it needs of a job that has ended. */
int reply_add_job(struct reply *reply, struct request *request, struct job *job, struct error *err);
