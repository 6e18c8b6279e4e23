/* Gives the acts that a running program begins to the same table of rules as its source. */
#pragma once

#include <jansson.h>

#include "languages/program.h"
#include "sandbox/act.h"

/* This is what one run's earlier acts have shown, such as which command feeds which pipe. */
struct runtime_state;
struct runtime_state *runtime_state_new(const struct program *program);
void runtime_state_free(struct runtime_state *state);

/* Returns the finding that blocks the act, or NULL. `verdict` is the program's, and may be NULL. */
json_t *rules_judge_begun(struct runtime_state *state, const struct begun_act *act,
                          const json_t *verdict);
