/* What an operator can do about a missing protection, on the kind of host that this is. */
#pragma once

/* `fault` is what went wrong in setting up a sandbox. */
const char *cure_for_confinement(const char *fault);
const char *cure_for_cgroup(void);
const char *cure_for_cpu_cgroup(void);
const char *cure_for_landlock(void);
