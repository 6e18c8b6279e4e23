/* The directory, beneath the service's own cgroup, that holds one cgroup for each sandbox. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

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
    int directories[CONTROLLER_COUNT]; /* one for each hierarchy; v2 has a single one */
    int directory_count;
    int hierarchy_of[CONTROLLER_COUNT]; /* a position in `directories` */
    bool limits_cpu;
};

extern struct cgroup_home cgroup_home;

/* Also removes what dead servers left. On failure the version is CGROUP_NONE, and `err` says why.
 */
int cgroup_home_open(struct error *err);
void cgroup_home_close(void);

/* Removes a cgroup, giving killed processes a moment to leave it. */
int cgroup_remove_at(int dir_fd, const char *name);
