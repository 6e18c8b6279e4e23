/* What may be asked for. Whatever passes is harmless as a word of pip's command line, and as part
 * of a file name. */
#pragma once

#include "base/buffer.h"

enum { MOST_REQUIREMENTS = 500, REQUIREMENT_MOST_BYTES = 200, ENVIRONMENT_NAME_MOST_BYTES = 64 };

/* NULL for a package's name with any extras and version specifiers; otherwise what is wrong. */
const char *requirement_fault(struct bytes text);

bool is_environment_name(const char *name);
