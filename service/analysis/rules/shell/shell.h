/* Reads shell code by going through it as a shell would, with values in place of processes. */
#pragma once

#include "analysis/rules/scan.h"

/* These return what the code prints. The taints of `code` apply to its holes. */
struct value shell_read(struct scan *scan, struct value code);
/* Reads a command that other code starts, which is a line of shell or a list of words. */
struct value shell_run(struct scan *scan, struct value command, struct value input);
