/* Which protections this host gives, found by trying them, and how to get the missing ones. */
#pragma once

#include "base/limits.h"
#include "runtimes/outcome.h"
#include "sandbox/cgroup_home.h"

struct isolation {
    bool confines; /* namespaces and seccomp, without which nothing runs */
    int landlock_abi;
    enum cgroup_version cgroup;
    bool limits_cpu;
    struct error cgroup_fault; /* why there is no cgroup */
};

extern struct isolation isolation;

/* Sets up cgroups where it can, and runs a probe in a whole sandbox. A failure names its cure. */
int isolation_establish(struct error *err);
void isolation_release(void);

/* Adds `limit_not_enforced` for what was asked and cannot be given. */
void isolation_warn_of_limits(const struct limits *limits, struct outcome *outcome);
