#include "network/confinement.h"

#include <errno.h>
#include <grp.h>
#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int confinement_switch_user(uid_t uid, gid_t gid)
{
    if ((getgroups(0, NULL) > 0 && setgroups(0, NULL) < 0) || setresgid(gid, gid, gid) < 0)
        return -1;
    return setresuid(uid, uid, uid);
}

int confinement_drop_privileges(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

int confinement_load_filter(const char *const *names, const struct allowed_call *conditional,
                            size_t conditional_count)
{
    scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(ENOSYS));
    int r = filter ? seccomp_attr_set(filter, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS)
                   : -ENOTSUP;
    for (; !r && *names; names++) {
        int number = seccomp_syscall_resolve_name(*names);
        if (number >= 0) /* This architecture may lack it. */
            r = seccomp_rule_add(filter, SCMP_ACT_ALLOW, number, 0);
    }
    for (size_t i = 0; !r && i < conditional_count; i++)
        r = seccomp_rule_add_array(filter, SCMP_ACT_ALLOW,
                                   seccomp_syscall_resolve_name(conditional[i].name),
                                   conditional[i].count, conditional[i].tests);
    if (!r)
        r = seccomp_load(filter);
    seccomp_release(filter);
    errno = -r;
    return r;
}
