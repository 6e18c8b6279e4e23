/* The parts of the shim share these. */
#pragma once

#include <dlfcn.h>

#define EXPORTED __attribute__((visibility("default")))

/* Declares `next`, the function of that name which the shim stands in front of. */
/* clang-format off */
#define NEXT(name, type, parameters)                                         \
    static void *_Atomic found;                                              \
    if (!found)                                                              \
        found = dlsym(RTLD_NEXT, #name);                                     \
    type (*next) parameters = (type (*) parameters)found
/* clang-format on */

/* Returns a new file in SHARED_MAPPINGS, or -1 with a cgroup, where that is read-only. */
int open_mapping_file(void);

/* If `path` lists the host's CPUs, makes `fd`, which was just opened for it, list the sandbox's. */
void narrow_cpu_list(const char *path, int fd);
