/* Reads shell code by going through it as a shell would, with values in place of processes. */
#pragma once

#include "analysis/rules/scan.h"

/* These return what the code prints. The code's marks are those of its holes. */
struct value shell_read(struct scan *scan, struct value code);
/* Of a command that other code starts: a line of shell, or a list of words. */
struct value shell_run(struct scan *scan, struct value command, struct value input);
