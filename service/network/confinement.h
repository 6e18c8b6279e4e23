/* The steps by which the processes that read hostile bytes, the gateway and the answer parser,
 * confine themselves. Each returns a negative number, with errno set, if it fails. */
#pragma once

#include <seccomp.h>
#include <sys/types.h>

/* A system call that is allowed if its arguments pass all `count` tests. */
struct allowed_call {
    const char *name;
    unsigned count;
    struct scmp_arg_cmp tests[2];
};

/* clang-format off */
#define ARGUMENT_IS(argument, value) {argument, SCMP_CMP_EQ, value, 0}
#define ARGUMENT_MASKED(argument, mask, value) {argument, SCMP_CMP_MASKED_EQ, mask, value}
/* clang-format on */

/* Call this only as root. It also leaves root's groups. */
int confinement_switch_user(uid_t uid, gid_t gid);
/* Gives up every capability for good. Neither a core dump nor another process of the same user can
 * then read this one's memory. */
int confinement_drop_privileges(void);
/* Allows the calls in `names`, a NULL-ended list, and those in `conditional`. Any other fails with
 * ENOSYS, so that the C library falls back from calls that are newer than the lists. */
int confinement_load_filter(const char *const *names, const struct allowed_call *conditional,
                            size_t conditional_count);
