/* This finds which protections the host gives by trying them, and says how an operator can get
 * the missing ones on this kind of host. */
#pragma once

#include "base/limits.h"
#include "exec/outcome.h"
#include "sandbox/cgroup.h"

struct isolation {
    bool confines;      /* Namespaces and seccomp work. Nothing runs without them. */
    bool reports_calls; /* Refused system calls become denials. */
    int landlock_abi;
    enum cgroup_version cgroup;
    bool limits_cpu;
    struct error cgroup_fault; /* This says why there is no cgroup. */
};

extern struct isolation isolation;

/* Sets up cgroups where it can, and runs a probe in a whole sandbox. A failure names its
 * remedy. */
int isolation_establish(struct error *err);
void isolation_release(void);

/* Adds `limit_not_enforced` for what was asked and cannot be given. */
void isolation_warn_of_limits(const struct limits *limits, struct outcome *outcome);

/* `fault` is what went wrong in setting up a sandbox. */
const char *remedy_for_confinement(const char *fault);
const char *remedy_for_cgroup(void);
const char *remedy_for_cpu_cgroup(void);
const char *remedy_for_landlock(void);
const char *remedy_for_listener(void);
