#include "keys/caller.h"

const char *const role_names[] = {"user", "metrics", "admin", NULL};
