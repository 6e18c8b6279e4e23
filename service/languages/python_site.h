/* A site is a Python installation with its templates: the service's own, or a virtual environment.
 * Wherever a function takes a site, NULL means the service's own, whose cold template also serves
 * the other languages. */
#pragma once

#include "exec/ready_sandbox.h"
#include "languages/program.h"

/* A sandbox sees a virtual environment here, so that is also where one must be built. */
#define SITE_DIRECTORY "/opt/environment"

/* Creates the service's own site. Its warm templates do not start until python_sites_warm_up(). */
void python_sites_start(void);
void python_sites_warm_up(void);
void python_sites_stop(void);

/* Creates the site of a virtual environment, which runs see read-only. Its templates start on first
 * use and stop when idle. */
struct python_site *python_site_create(const char *name, const char *directory);
/* No thread may be taking a sandbox from it. Those that were taken live on. It accepts NULL. */
void python_site_destroy(struct python_site *site);

/* Appends the variables that every process of that site starts with. */
void python_site_add_variables(const struct python_site *site, struct strings *env);

/* Takes a live sandbox from the largest running template up to `preload`, which is an enum preload
 * or PRELOAD_NONE. If there is none, the sandbox is a cold one. */
int python_site_take_ready_sandbox(struct python_site *site, enum sandbox_use use, int preload,
                                   const struct limits *limits, struct ready_sandbox *ret,
                                   struct error *err);
/* Does the same for a one-shot run, and passes over a template that has imported a module which one
 * of `files` would shadow. It does not ask whether the sandbox is alive, which would slow every
 * short run. The caller finds out afterwards: see launch.h. */
int python_site_take_unchecked(struct python_site *site, int preload,
                               const struct input_file *files, size_t file_count,
                               const struct limits *limits, struct ready_sandbox *ret,
                               struct error *err);

/* Makes `command`, whose variables are complete, run `python3 SCRIPT` with the service's hooks. */
void python_site_set_command(const struct python_site *site, bool is_warm, const char *script,
                             struct command_line *command);
