/* The seccomp allowlist. */
#pragma once

#include "sandbox/protocol.h"

int filter_compile(struct filter *ret, struct error *err);

/* The name of a system call, to free(); NULL for an unknown number. */
char *syscall_name(int number);
