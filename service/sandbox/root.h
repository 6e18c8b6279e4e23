/* Building a template's root, in the launcher's child. A failure is reported and ends the process.
 */
#pragma once

#include "sandbox/blueprint.h"

/* For each entry, a detached mount of its host path with its flags set, or -1. */
int *root_open_sources(const struct blueprint *blueprint);
/* Builds the root, makes it read-only, and leaves the host's behind. */
void root_enter(const struct blueprint *blueprint, const int *trees);
