/* Validates package requirements and environment names. A requirement that passes is safe as an
 * argument of pip, and a name that passes is safe in a file name. */
#pragma once

#include "base/buffer.h"

enum { MAX_REQUIREMENTS = 500, REQUIREMENT_MAX_BYTES = 200, ENVIRONMENT_NAME_MAX_BYTES = 64 };

/* Returns NULL for a package name with optional extras and versions, or else what is wrong. */
const char *requirement_fault(struct bytes text);

bool is_environment_name(const char *name);
