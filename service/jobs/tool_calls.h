/* A running job's calls of its caller's tools, from when they are shown until they are answered.
 * Its program's side of them is exec/tool_server.h, and what outlasts them is tool_history.h. */
#pragma once

#include "exec/tool_server.h"
#include "jobs/job.h"

/* Gives the job its `tool_calls`. `runner` has its definitions and its functions for the worker,
 * and is completed here. */
int tool_calls_begin(struct job *job, struct tool_runner runner, const struct tool_runner **ret,
                     struct error *err);
/* Puts their history in the outcome. Call it with the job's lock, once the program has ended. */
void tool_calls_end(struct job *job);
/* Accepts NULL. */
void tool_calls_free(struct tool_calls *calls);

/* The rest need the job's lock. */

/* Borrows the first call after number `*after` that waits for its result, as the API shows it, and
 * moves `*after` to it. Returns NULL if there is none. */
json_t *tool_calls_next(const struct job *job, size_t *after);
bool tool_calls_are_waiting(const struct job *job);
/* Returns a new array of all that wait. */
json_t *tool_calls_view(const struct job *job);
size_t tool_calls_size(const struct job *job);
