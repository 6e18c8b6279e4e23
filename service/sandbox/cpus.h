/* A sandbox shows programs as many CPUs as its cpu_percent can keep busy, so that they size their
 * pools to that. These are the first CPUs that the service may use, and the host's others look
 * offline. Programs still run on any CPU, since pinned sandboxes would queue beside idle cores.
 * programs/shim_cpus.c gives the same answer through the C library and /proc.
 *
 * Programs take for granted that a machine has two CPUs, as in Pool(os.cpu_count() - 1). So a
 * sandbox with a share of one shows a second as isolated: online, but outside its affinity. */
#pragma once

#include <sched.h>

#include "base/limits.h"
#include "base/strings.h"

#define CPU_DIRECTORY "/sys/devices/system/cpu"

/* A template has one, since the threads of a pool would not survive its forks. */
enum { TEMPLATE_CPUS = 1 };

int cpus_of(const struct limits *limits);
/* Gets the first `count` CPUs on which a process may run. Returns -1 and sets errno. */
int cpus_first(pid_t pid, int count, cpu_set_t *ret);

/* Fills `directory` as CPU_DIRECTORY would be with a share of `count` CPUs, going by the one that
 * this process sees. Returns -1 and sets errno. */
int cpus_describe(const char *directory, int count);
/* Adds the variables by which libraries size their pools, except those that `env` has. */
void cpus_add_variables(struct strings *env, int count);
