/* Making and removing environments. catalog.h shows them. */
#pragma once

#include <jansson.h>

#include "base/error.h"

/* Starts a build, in place of any other for that name unless that has the same packages. The name
 * and the array have passed requirement.h. Gives the environment as the API shows it. */
int environments_put(const char *name, json_t *packages, json_t **ret, struct error *err);
/* Stops its build, if it has one. Runs and sessions that hold it go on. */
int environments_delete(const char *name, struct error *err);
