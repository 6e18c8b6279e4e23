/* A process's `cmd` and `args` as Bash code, which is what the analysis judges and a session runs.
 */
#pragma once

#include "schema/fields.h"

/* A pure function of untrusted JSON. */
int e2b_command_code(struct fields process, json_t **ret, struct error *err);
