/* Finds this process's cgroups and how much memory it may use. */
#pragma once

#include <stdint.h>

/* Returns the directory of this process's cgroup in the v1 hierarchy of `controller`, or in the v2
 * hierarchy if that is NULL. The caller frees it. Returns NULL if there is none. */
char *own_cgroup_path(const char *controller);

/* Returns the machine's memory, or the tightest cgroup limit above this process if that is less. */
int64_t host_memory_bytes(void);
