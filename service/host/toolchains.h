/* Installations outside /usr that sandboxes see: those of --toolchain, and that of --python. */
#pragma once

#include "base/error.h"
#include "sandbox/rootfs_spec.h"

int toolchains_init(struct error *err);
void toolchains_free(void);

/* Adds a read-only mount for each installation. */
void toolchains_describe(struct rootfs_spec *rootfs);
/* Returns where a sandbox sees a host path, or NULL if the path is in no toolchain and not in /usr.
 * The caller frees it. */
char *toolchains_inside_path(const char *host_path);

/* These three return paths as a sandbox sees them. */
const char *toolchains_python(void);
const char *toolchains_search_path(void);
/* Looks a command up as a shell would. The caller frees the result, which is NULL if it is absent.
 */
char *toolchains_find_command(const char *name);
