/* Start and stop of everything that runs code. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Tries each protection for real, finds the languages, and starts the templates, the warm ones in
 * the background. Fails, naming the cure, on a host that cannot confine a program.
 * SIGPIPE must be ignored, and SIGCHLD must not be. */
int runtimes_start(struct error *err);
/* After the last run has returned: leaves no process and no cgroup. */
void runtimes_stop(void);

/* {"namespaces", "seccomp", "landlock", "cgroup"}, as found at start. */
json_t *runtimes_describe_isolation(void);
/* {"ready", "starting"}: counts of warm templates. */
json_t *runtimes_describe_templates(void);
