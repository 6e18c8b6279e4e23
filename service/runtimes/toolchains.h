/* Installations outside /usr that sandboxes see: `config.toolchains`, and that of `config.python`.
 */
#pragma once

#include "base/error.h"
#include "sandbox/blueprint.h"

int toolchains_init(struct error *err);
void toolchains_free(void);

/* Adds a read-only mount for each. */
void toolchains_describe(struct blueprint *blueprint);
/* Where a sandbox sees a host path, to free(); NULL if that is in no toolchain and not in /usr. */
char *toolchains_inside_path(const char *host_path);

/* These are as a sandbox sees them. */
const char *toolchains_python(void);
const char *toolchains_search_path(void);
/* The first command of that name on the search path, to free(); or NULL. */
char *toolchains_find_command(const char *name);
