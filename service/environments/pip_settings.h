/* Carries the operator's index, proxy and certificate settings into a build's sandbox. */
#pragma once

#include "base/error.h"
#include "sandbox/blueprint.h"

/* Adds to each. Only `variables`, which are for the command alone, get credentials; `secrets` lists
 * them. Fails if a file that the settings name cannot be given to pip. */
int pip_settings_carry(struct blueprint *blueprint, struct strings *variables,
                       struct strings *secrets, struct error *err);
