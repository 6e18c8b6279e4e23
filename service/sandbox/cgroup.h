/* One sandbox's cgroup, v1 or v2. Not for hosts where the version is CGROUP_NONE. */
#pragma once

#include "base/limits.h"
#include "sandbox/protocol.h"

enum { CPU_PERIOD_US = 100000 }; /* The kernel grants a CPU quota anew for each such period. */

enum counter {
    COUNTER_CPU_US,
    COUNTER_MEMORY_BYTES,
    COUNTER_PEAK_MEMORY_BYTES,
    COUNTER_MEMORY_KILLS,
    COUNTER_REFUSED_FORKS,
    COUNTER_COUNT,
};

struct cgroup;

/* Appends to `joins` a descriptor for each hierarchy; a process joins by writing "0" to each. */
int cgroup_create(struct cgroup **ret, struct fds *joins, struct error *err);
/* Sets memory, processes and share of CPU, where they differ from `before`. */
int cgroup_limit(struct cgroup *cgroup, const struct limits *before, const struct limits *limits,
                 struct error *err);
/* Dying takes CPU time too, and a small share would drag it out. */
void cgroup_unthrottle(const struct cgroup *cgroup);
/* 0 for a counter that this kernel lacks. */
int64_t cgroup_read(const struct cgroup *cgroup, enum counter counter);
/* Once its processes have been killed. NULL is fine. */
void cgroup_destroy(struct cgroup *cgroup);
