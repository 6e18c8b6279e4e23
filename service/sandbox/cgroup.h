/* Each sandbox gets a cgroup, v1 or v2. They are all made in the service's home, which is a
 * directory beneath its own cgroup. Where the version is CGROUP_NONE, none can be made. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/limits.h"
#include "sandbox/protocol.h"

enum cgroup_version { CGROUP_NONE, CGROUP_V1, CGROUP_V2 };
extern const char *const cgroup_version_names[];

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU,
    CONTROLLER_CPUACCT,
    CONTROLLER_COUNT,
};

struct cgroup_home {
    enum cgroup_version version;
    int directories[CONTROLLER_COUNT]; /* There is one for each hierarchy, and v2 has only one. */
    int directory_count;
    int hierarchy_of[CONTROLLER_COUNT]; /* Each is a position in `directories`. */
    bool limits_cpu;
};

extern struct cgroup_home cgroup_home;

/* Creates the home, and removes those that dead servers left. On failure the version is
 * CGROUP_NONE, and `err` says why. */
int cgroup_home_open(struct error *err);
void cgroup_home_close(void);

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

/* With `may_recycle`, it may come from cgroup_recycle() and go back there. Its counters are at 0.
 */
int cgroup_create(bool may_recycle, struct cgroup **ret, struct error *err);
/* Lends `joins` a descriptor for each hierarchy; a process joins by writing "0" to each. */
void cgroup_add_joins(const struct cgroup *cgroup, struct fds *joins);
/* Says that those descriptors have been passed on, and are not needed again. */
void cgroup_release_joins(struct cgroup *cgroup);
/* Sets memory, processes and share of CPU. */
int cgroup_limit(struct cgroup *cgroup, const struct limits *limits, struct error *err);
/* Killed processes need a core to exit on, and hold their memory until then. This lifts their CPU
 * quota, and puts them ahead of the other sandboxes. */
void cgroup_hasten_exit(struct cgroup *cgroup);
/* Returns 0 for a counter that this kernel lacks. */
int64_t cgroup_read(const struct cgroup *cgroup, enum counter counter);
/* Its processes must have been killed. It accepts NULL. */
void cgroup_destroy(struct cgroup *cgroup);
/* Keeps it for a later cgroup_create() if it can, and otherwise destroys it. It accepts NULL. */
void cgroup_recycle(struct cgroup *cgroup);
void cgroups_drop_recycled(void);
