/* Judges the acts that one run begins, and keeps its `runtime` findings. */
#pragma once

#include <jansson.h>

#include "languages/program.h"
#include "sandbox/act.h"

/* The caller sets the first three members, and zeroes the rest. */
struct act_judge {
    const struct program *program;
    const json_t *verdict; /* It is NULL if it has not been given yet. */
    bool stops;            /* Otherwise it only records. */
    json_t *findings;      /* This array is NULL until there is a finding. */
    struct runtime_state *state;
};

/* Returns the reason to stop the program, to free(), or NULL. Nothing quotes a secret of `env`. */
char *act_judge_consider(struct act_judge *judge, const struct begun_act *act,
                         const struct strings *env);
void act_judge_free(struct act_judge *judge);
#define auto_act_judge __attribute__((cleanup(act_judge_free)))
