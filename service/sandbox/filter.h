/* This is the seccomp allowlist, and the check for Landlock, which backs up the read-only
 * mounts. */
#pragma once

#include "sandbox/protocol.h"

int filter_compile(struct filter *ret, struct error *err);
/* A compiled filter refuses to make IPC objects and `network_sockets` until this says whether those
 * calls go to init first, or straight to the kernel. */
void filter_settle_namespace_calls(struct filter *filter, bool notifies_init);

/* A process can have only one seccomp listener. Under another, such as that of WSL 2's mirrored
 * networking, the filter refuses the same calls by itself, and init cannot report them. */
bool filter_can_have_listener(void);

/* Returns the name of a system call, to free(), or NULL for an unknown number. */
char *syscall_name(int number);

/* Returns the version of Landlock's interface, or 0 if it is absent or too old to use. */
int landlock_abi(void);
