/* Creates and deletes environments. catalog.h lists them. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Starts a build, and returns the environment as the API shows it. A build in progress for that
 * name is replaced, unless it has the same packages. The name and the packages must have passed the
 * checks in requirement.h. */
int environments_put(const char *name, json_t *packages, json_t **ret, struct error *err);
/* Also stops a build in progress. Runs and sessions that hold the environment go on. */
int environments_delete(const char *name, struct error *err);
