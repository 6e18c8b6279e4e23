/* This is the seccomp allowlist, and the check for Landlock, which backs up the read-only
 * mounts. */
#pragma once

#include "sandbox/protocol.h"

int filter_compile(struct filter *ret, struct error *err);

/* Returns the name of a system call, to free(), or NULL for an unknown number. */
char *syscall_name(int number);

/* Returns the version of Landlock's interface, or 0 if it is absent or too old to use. */
int landlock_abi(void);
