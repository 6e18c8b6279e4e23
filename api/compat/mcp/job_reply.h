#pragma once

#include "api/compat/mcp/reply.h"
#include "jobs/jobs.h"

/* Tells a model all that it needs of a job that has ended. */
int reply_add_job(struct reply *reply, struct job *job, struct error *err);
