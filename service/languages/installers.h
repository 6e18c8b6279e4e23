/* Sets up pip, uv and npm inside sandboxes. They install into SANDBOX_LAYER, from the gateway's
 * mirror if the service allows packages, and otherwise they fail at once. */
#pragma once

#include "sandbox/rootfs_spec.h"

/* Adds their commands and settings, and hides the host's settings, which may hold logins. */
void installers_describe(struct rootfs_spec *rootfs);
/* Gives the layer to the interpreter at `python`. `environment` is the host's directory of a named
 * environment, which has been mounted by now, or NULL. */
void installers_adapt_python(struct rootfs_spec *rootfs, const char *python,
                             const char *environment);
/* `env` must have its PATH already. */
void installers_add_variables(struct strings *env);
