/* Installations outside /usr that sandboxes see: those of --toolchain, and that of --python. */
#pragma once

#include "base/error.h"
#include "base/strings.h"
#include "sandbox/rootfs_spec.h"

int toolchains_init(struct error *err);
void toolchains_free(void);

/* These two are for what the service itself makes for a toolchain. Every sandbox that is described
 * afterwards sees the directory, read-only, and has the variable. */
void toolchains_share(const char *host_path, const char *inside_path);
void toolchains_set_variable(const char *name, const char *value);
void toolchains_add_variables(struct strings *env);

/* Adds a read-only mount for each installation. */
void toolchains_describe(struct rootfs_spec *rootfs);
/* Returns where a sandbox sees a host path, or NULL if the path is in no toolchain and not in /usr.
 * The caller frees it. */
char *toolchains_inside_path(const char *host_path);
/* Does the reverse. */
char *toolchains_host_path(const char *inside_path);
/* Tells whether a path of a sandbox is in one of these installations, and so not the system's. */
bool toolchains_provide(const char *inside_path);
/* Tells whether a directory holds so much else that it cannot be a toolchain. */
bool toolchains_is_too_wide(const char *tree);
/* Returns the host path of a command on the service's own PATH, or NULL. The caller frees it. */
char *toolchains_find_on_own_path(const char *name);

/* These four return paths as a sandbox sees them. */
const char *toolchains_python(void);
const char *toolchains_search_path(void);
/* Looks a command up as a shell would. The caller frees the result, which is NULL if it is absent.
 */
char *toolchains_find_command(const char *name);
/* For a command that is not on the sandboxes' PATH, tries the service's own and then `usual_path`,
 * which may be NULL. If sandboxes can see it there, its directory joins the end of their PATH. */
char *toolchains_adopt_command(const char *name, const char *usual_path);
