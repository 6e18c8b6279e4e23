/* The kernel compiles a seccomp filter each time it is loaded, and the allowlist is long. So a
 * keeper loads it once, and every sandbox inherits it. In front of it is an exception for the few
 * calls that make a sandbox. Init's last step is to load a short filter that refuses exactly those
 * calls again. The kernel applies the stricter of two filters' answers, and no filter can be
 * removed. */
#include <fcntl.h>
#include <stddef.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "sandbox/inside/inside.h"
#include "sandbox/mounts.h"

static const uint32_t mounting_calls[] = {
    SYS_mount,     SYS_fsopen,     SYS_fsconfig,      SYS_fsmount,
    SYS_open_tree, SYS_move_mount, SYS_mount_setattr, SYS_chroot,
};

/* These are the places of the exception's instructions. */
enum {
    AT_CALLS = 3,
    AT_CLONE = AT_CALLS + COUNT_OF(mounting_calls),
    AT_MARK = AT_CLONE + 3,
    AT_ACTION = AT_MARK + 2,
    EXCEPTION_LENGTH,
};

#define LOAD(member) \
    (struct sock_filter) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))

static void write_test(struct sock_filter *code, unsigned place, uint32_t value, unsigned if_equal,
                       unsigned otherwise)
{
    code[place] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value,
                                               (uint8_t)(if_equal - place - 1),
                                               (uint8_t)(otherwise - place - 1));
}

/* Gives `action` to the clone of an init, and to a mounting call that has MOUNTING_MARK. Any other
 * call goes on to the code that follows. */
static void write_exception(struct sock_filter *code, const struct filter *filter, int clone_flags,
                            uint32_t action)
{
    code[0] = LOAD(arch);
    write_test(code, 1, filter->architecture, 2, EXCEPTION_LENGTH);
    code[2] = LOAD(nr);
    for (unsigned place = AT_CALLS; place < AT_CLONE; place++)
        write_test(code, place, mounting_calls[place - AT_CALLS], AT_MARK, place + 1);
    write_test(code, AT_CLONE, SYS_clone, AT_CLONE + 1, EXCEPTION_LENGTH);
    code[AT_CLONE + 1] = LOAD(args[0]);
    write_test(code, AT_CLONE + 2, (uint32_t)clone_flags, AT_ACTION, EXCEPTION_LENGTH);
    code[AT_MARK] = LOAD(args[5]);
    write_test(code, AT_MARK + 1, MOUNTING_MARK, AT_ACTION, EXCEPTION_LENGTH);
    code[AT_ACTION] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action);
}

int filter_load_allowlist(const struct filter *filter, int clone_flags, struct listener *ret)
{
    struct sock_filter code[EXCEPTION_LENGTH + FILTER_MAX_INSTRUCTIONS];
    write_exception(code, filter, clone_flags, SECCOMP_RET_ALLOW);
    memcpy(code + EXCEPTION_LENGTH, filter->code, filter->length * sizeof *code);
    struct sock_fprog program = {EXCEPTION_LENGTH + filter->length, code};
    *ret = (struct listener){.fd = -1};
    if (filter->has_no_listener)
        return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
    const unsigned listen = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    /* This is SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, from Linux 5.19. */
    const unsigned hold = 1U << 5;
    ret->fd = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, listen | hold, &program);
    ret->holds_calls = ret->fd >= 0;
    if (ret->fd < 0 && errno == EINVAL)
        ret->fd = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, listen, &program);
    return ret->fd;
}

int filter_end_exception(const struct filter *filter, int clone_flags)
{
    struct sock_filter code[EXCEPTION_LENGTH + 1];
    write_exception(code, filter, clone_flags, SECCOMP_RET_ERRNO | EPERM);
    code[EXCEPTION_LENGTH] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
                        &(struct sock_fprog){COUNT_OF(code), code});
}
