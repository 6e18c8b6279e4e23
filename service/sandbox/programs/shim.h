/* The parts of the shim share these. */
#pragma once

#include <dlfcn.h>

#include "sandbox/act.h"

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

void make_absolute(int dir_fd, const char *path, char *out, size_t size);

bool is_python(void);

/* These announce an act. They return false and set errno if the program is being stopped, and
 * otherwise leave errno alone. */
bool announce(enum begun_kind kind, const char *subject, const char *detail, size_t size);
bool announce_path(enum begun_kind kind, int dir_fd, const char *path, const char *detail);
bool may_write(int dir_fd, const char *path);
bool may_connect(const struct sockaddr *address, socklen_t size);
void announce_failed_delete(int dir_fd, const char *path);
void announce_failed_mode_change(int dir_fd, const char *path, mode_t mode);

/* Sees to it that what C's standard output holds now is not lost if the program is stopped. */
void keep_output_at_stop(void);
