/* Starts and stops everything that runs code. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Tries each protection for real, finds the languages, and starts the templates, the warm ones in
 * the background. On a host that cannot confine a program, it fails and names the remedy.
 * SIGPIPE must be ignored, and SIGCHLD must not be. */
int runtimes_start(struct error *err);
/* Does the same for a command that must leave the data directory alone. */
int runtimes_start_without_data(struct error *err);
/* Call this after the last run has returned. It leaves no process and no cgroup. */
void runtimes_stop(void);
/* If the service allows any network, this tries to give a real sandbox an uplink. */
int runtimes_try_uplink(struct error *err);

/* Returns {"namespaces", "seccomp", "landlock", "cgroup"}, as found at start. */
json_t *runtimes_describe_isolation(void);
/* Returns {"ready", "starting"}, which count the warm templates. */
json_t *runtimes_describe_templates(void);
