/* Forwards the operator's index, proxy and certificate settings to a build's sandbox. */
#pragma once

#include "base/error.h"
#include "sandbox/rootfs_spec.h"

/* Adds mounts to the first argument and settings to `variables`. Credentials go only into
 * `variables`, which only the build's command sees, and are listed in `secrets` for redaction.
 * Fails if pip's configuration is malformed, or names a file that cannot be given to pip. */
int pip_settings_forward(struct rootfs_spec *rootfs, struct strings *variables,
                         struct strings *secrets, struct error *err);
