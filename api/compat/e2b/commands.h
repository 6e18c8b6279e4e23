#pragma once

#include "schema/fields.h"

/* Appends a process's `cmd` and `args` as Bash code, which is what the analysis judges and a
 * session runs. This is a pure function of untrusted JSON. */
int e2b_command_code(struct fields process, struct buffer *code, struct error *err);
