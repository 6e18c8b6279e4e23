/* What the host gives this process. */
#pragma once

#include <stdint.h>

/* The directory of this process's own cgroup in the v1 hierarchy of `controller`, or with NULL in
 * the v2 hierarchy. NULL if there is none; else a string to free(). */
char *own_cgroup_path(const char *controller);

/* The machine's memory, or the tightest cgroup limit above this process if that is less. */
int64_t host_memory_bytes(void);
