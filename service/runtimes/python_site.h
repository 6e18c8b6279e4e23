/* A Python installation with its templates: the service's own, or a virtual environment. Wherever a
 * site is taken, NULL is the service's own, whose cold template also serves the other languages. */
#pragma once

#include "runtimes/program.h"
#include "runtimes/seat.h"

/* Where a sandbox sees a virtual environment, and so where one must be built. */
#define SITE_DIRECTORY "/opt/environment"

/* Makes the service's own. Its warm templates wait for python_sites_warm_up(). */
void python_sites_start(void);
void python_sites_warm_up(void);
void python_sites_stop(void);

/* For the virtual environment in a host directory, which runs see read-only. Its templates start on
 * first use and stop when idle. */
struct python_site *python_site_create(const char *name, const char *directory);
/* Once nothing is taking a seat from it. Seats that were taken live on. NULL is fine. */
void python_site_destroy(struct python_site *site);

/* The variables that every process of that site starts with. */
void python_site_add_variables(const struct python_site *site, struct strings *env);

/* A seat of the largest running template up to `preload` (an enum preload, or PRELOAD_NONE) that
 * none of `files` would shadow a module of; failing that, a cold one. */
int python_site_take_seat(struct python_site *site, int preload, const struct input_file *files,
                          size_t file_count, const struct limits *limits, struct seat *ret,
                          struct error *err);
/* The same without asking whether the sandbox is alive, which would slow every short run. The
 * caller finds out afterwards: see launch.h. */
int python_site_take_unchecked(struct python_site *site, int preload,
                               const struct input_file *files, size_t file_count,
                               const struct limits *limits, struct seat *ret, struct error *err);

/* Makes `command`, whose variables are complete, run `python3 SCRIPT` with the service's hooks. */
void python_site_set_command(const struct python_site *site, bool is_warm, const char *script,
                             struct command_line *command);
