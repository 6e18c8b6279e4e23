/* Evaluates the compiled filter without loading it, which also works under an emulator. Numbers
 * and constants come from libc's headers for the target, and not from libseccomp's tables. */
#include <fcntl.h>
#include <linux/audit.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "sandbox/filter.h"
#include "unit.h"

#if defined(__x86_64__)
#define OWN_ARCH AUDIT_ARCH_X86_64
#define ARCH_OF_32_BITS AUDIT_ARCH_I386
#elif defined(__aarch64__)
#define OWN_ARCH AUDIT_ARCH_AARCH64
#define ARCH_OF_32_BITS AUDIT_ARCH_ARM
#endif

#define ALL_SET (~0ULL)
#define ADDRESS 0x7f12345678f0ULL

static struct filter filter;

static bool jumps(struct sock_filter step, uint32_t value)
{
    switch (BPF_OP(step.code)) {
    case BPF_JEQ:
        return value == step.k;
    case BPF_JGT:
        return value > step.k;
    default:
        assert_int_equal(BPF_OP(step.code), BPF_JGE);
        return value >= step.k;
    }
}

/* As much of classic BPF as libseccomp writes. */
static uint32_t evaluate(struct seccomp_data call)
{
    uint32_t value = 0;
    for (size_t next = 0;;) {
        assert_true(next < filter.length);
        struct sock_filter step = filter.code[next++];
        switch (step.code) {
        case BPF_RET:
            return step.k;
        case BPF_LD | BPF_ABS:
            assert_true(step.k + sizeof value <= sizeof call);
            memcpy(&value, (char *)&call + step.k, sizeof value);
            break;
        case BPF_ALU | BPF_AND:
            value &= step.k;
            break;
        case BPF_JMP:
            next += step.k;
            break;
        default:
            assert_int_equal(step.code, BPF_JMP | BPF_OP(step.code));
            next += jumps(step, value) ? step.jt : step.jf;
        }
    }
}

#define ACTION_ON(name, ...) \
    evaluate((struct seccomp_data){SYS_##name, OWN_ARCH, .args = {__VA_ARGS__}})
#define ASSERT_ALLOWED(...) assert_int_equal(ACTION_ON(__VA_ARGS__), SECCOMP_RET_ALLOW)
#define ASSERT_REFUSED(name, ...)                                           \
    assert_int_equal(ACTION_ON(name, __VA_ARGS__), SECCOMP_RET_USER_NOTIF); \
    assert_int_not_equal(filter.refusals[SYS_##name], 0)

TEST(the_calls_that_stand_in_for_older_ones_are_allowed)
{
    /* arm64 has no open, stat, poll, dup2 or the like, so these are all that its libc can use. */
    static const int numbers[] = {
        SYS_openat,
        SYS_newfstatat,
        SYS_fstat,
        SYS_statx,
        SYS_faccessat,
        SYS_mkdirat,
        SYS_mknodat,
        SYS_unlinkat,
        SYS_renameat,
        SYS_linkat,
        SYS_symlinkat,
        SYS_readlinkat,
        SYS_fchmodat,
        SYS_fchownat,
        SYS_utimensat,
        SYS_getdents64,
        SYS_dup3,
        SYS_pipe2,
        SYS_ppoll,
        SYS_pselect6,
        SYS_epoll_pwait,
        SYS_eventfd2,
        SYS_signalfd4,
        SYS_getpgid,
        SYS_setitimer,
        SYS_epoll_create1,
        SYS_fadvise64,
        SYS_rseq,
        SYS_set_tid_address,
        SYS_inotify_init1,
        SYS_clock_gettime,
        SYS_sync_file_range,
        SYS_rt_sigreturn,
    };
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        assert_int_equal(evaluate((struct seccomp_data){numbers[i], OWN_ARCH}), SECCOMP_RET_ALLOW);
}

TEST(clone_is_judged_by_its_first_argument_alone)
{
    /* The order of the others differs between architectures. */
    static const unsigned namespaces[] = {CLONE_NEWNS,  CLONE_NEWCGROUP, CLONE_NEWUTS,
                                          CLONE_NEWIPC, CLONE_NEWUSER,   CLONE_NEWPID,
                                          CLONE_NEWNET};
    ASSERT_ALLOWED(clone, SIGCHLD | CLONE_CHILD_SETTID, ALL_SET, ALL_SET, ALL_SET, ALL_SET);
    ASSERT_ALLOWED(clone, SIGCHLD | CLONE_VM | CLONE_VFORK, ALL_SET);
    ASSERT_ALLOWED(clone, CLONE_VM | CLONE_FILES | CLONE_THREAD | CLONE_SIGHAND | CLONE_SETTLS,
                   ALL_SET);
    for (size_t i = 0; i < COUNT_OF(namespaces); i++) {
        ASSERT_REFUSED(clone, SIGCHLD | namespaces[i]);
    }
    assert_int_equal(ACTION_ON(clone3, ADDRESS), SECCOMP_RET_ERRNO | ENOSYS);
}

TEST(only_ordinary_sockets_can_be_made)
{
    ASSERT_ALLOWED(socket, AF_UNIX, SOCK_SEQPACKET);
    ASSERT_ALLOWED(socket, AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK);
    ASSERT_ALLOWED(socket, AF_INET6, SOCK_DGRAM, IPPROTO_UDP);
    ASSERT_ALLOWED(socketpair, AF_UNIX, SOCK_STREAM, 0, ADDRESS);
    ASSERT_REFUSED(socket, AF_INET, SOCK_RAW);
    ASSERT_REFUSED(socket, AF_INET, SOCK_STREAM, IPPROTO_SCTP);
    ASSERT_REFUSED(socket, AF_VSOCK, SOCK_STREAM);
    ASSERT_REFUSED(socket, 1ULL << 32 | AF_PACKET, SOCK_DGRAM);
    ASSERT_REFUSED(socketpair, AF_TIPC, SOCK_STREAM, 0, ADDRESS);
}

TEST(where_a_keeper_is_spared_init_sees_each_call_that_changes_a_namespace)
{
    struct filter usual = filter;
    struct error err;
    assert_int_equal(filter_compile(&filter, &err), 0);
    filter_settle_namespace_calls(&filter, true);
    for (size_t i = 0; i < COUNT_OF(network_sockets); i++) {
        const struct socket_kind *kind = &network_sockets[i];
        assert_int_equal(ACTION_ON(socket, kind->family, kind->type | SOCK_CLOEXEC, kind->protocol),
                         SECCOMP_RET_USER_NOTIF);
    }
    assert_int_equal(ACTION_ON(mq_open, ADDRESS), SECCOMP_RET_USER_NOTIF);
    assert_int_equal(ACTION_ON(shmget, 0), SECCOMP_RET_USER_NOTIF);
    ASSERT_ALLOWED(socket, AF_UNIX, SOCK_STREAM);
    filter = usual;
}

TEST(of_the_socket_options_only_lingering_and_buffer_sizes_are_ignored)
{
    for (unsigned option = 0; option < 128; option++) {
        bool is_ignored = option == SO_LINGER || option == SO_SNDBUF || option == SO_RCVBUF;
        uint32_t expected = is_ignored ? SECCOMP_RET_ERRNO : SECCOMP_RET_ALLOW;
        assert_int_equal(ACTION_ON(setsockopt, 3, SOL_SOCKET, option), expected);
        assert_int_equal(ACTION_ON(setsockopt, 3, SOL_SOCKET, 1ULL << 32 | option), expected);
    }
}

TEST(without_a_cgroup_memory_cannot_be_hidden_from_sampling)
{
    ASSERT_ALLOWED(mmap, 0, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE);
    ASSERT_ALLOWED(mmap, 0, 1, PROT_READ, MAP_SHARED, 3);
    ASSERT_REFUSED(mmap, 0, 1, PROT_READ, MAP_SHARED | MAP_ANONYMOUS);
    ASSERT_REFUSED(mmap, 0, 1, PROT_READ, MAP_SHARED_VALIDATE | MAP_ANONYMOUS);
    ASSERT_REFUSED(mmap, 0, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB);
    ASSERT_ALLOWED(fcntl, 3, F_DUPFD_CLOEXEC);
    ASSERT_ALLOWED(fcntl, 3, F_GETPIPE_SZ);
    ASSERT_ALLOWED(fcntl, 3, F_GET_SEALS);
    ASSERT_REFUSED(fcntl, 3, F_SETPIPE_SZ);
    ASSERT_REFUSED(fcntl, 3, 1ULL << 32 | F_SETPIPE_SZ);
    ASSERT_REFUSED(clone, CLONE_VM | CLONE_THREAD | CLONE_SIGHAND);
    ASSERT_ALLOWED(close_range, 3, ~0U, CLOSE_RANGE_CLOEXEC);
    assert_int_equal(ACTION_ON(close_range, 3, ~0U, CLOSE_RANGE_UNSHARE), SECCOMP_RET_USER_NOTIF);
}

TEST(the_limits_of_another_process_can_only_be_read)
{
    ASSERT_ALLOWED(prlimit64, 0, RLIMIT_STACK, ADDRESS, 0);
    ASSERT_ALLOWED(prlimit64, 1, RLIMIT_STACK, 0, ADDRESS);
    ASSERT_REFUSED(prlimit64, 1, RLIMIT_CPU, ADDRESS, 0);
    ASSERT_REFUSED(prlimit64, 1, RLIMIT_CPU, 1ULL << 32, 0);
}

TEST(only_a_marked_exit_is_shown_to_init)
{
    ASSERT_ALLOWED(exit_group, 0, 0);
    ASSERT_ALLOWED(exit_group, 1, (uint32_t)EXIT_AHEAD);
    assert_int_equal(ACTION_ON(exit_group, 0, EXIT_AHEAD), SECCOMP_RET_USER_NOTIF);
}

TEST(ways_out_are_refused_and_reported_by_name)
{
    ASSERT_REFUSED(unshare, CLONE_NEWUSER);
    ASSERT_REFUSED(setns, 0);
    ASSERT_REFUSED(mount, 0);
    ASSERT_REFUSED(ptrace, 0);
    ASSERT_REFUSED(bpf, 0);
    ASSERT_REFUSED(keyctl, 0);
    ASSERT_REFUSED(io_uring_enter, 0);
    ASSERT_REFUSED(personality, 0x0040000);
    auto_free char *name = syscall_name(SYS_mount);
    assert_string_equal(name, "mount");
}

TEST(no_range_of_allowed_calls_takes_in_a_neighbour)
{
    for (int number = 0; number < 2 * SYSCALL_NUMBERS; number++) {
        auto_free char *name = syscall_name(number);
        struct seccomp_data call = {number, OWN_ARCH, .args = {~1ULL, ALL_SET, ALL_SET, ALL_SET}};
        if (!name || (number < SYSCALL_NUMBERS && filter.refusals[number]))
            assert_int_equal(evaluate(call), SECCOMP_RET_USER_NOTIF);
    }
#if defined(__x86_64__)
    assert_int_equal(evaluate((struct seccomp_data){__X32_SYSCALL_BIT | SYS_read, OWN_ARCH}),
                     SECCOMP_RET_KILL_PROCESS);
#endif
}

TEST(a_call_of_the_32_bit_architecture_kills)
{
    for (int number = 0; number < SYSCALL_NUMBERS; number++)
        assert_int_equal(evaluate((struct seccomp_data){number, ARCH_OF_32_BITS}),
                         SECCOMP_RET_KILL_PROCESS);
}

static int compile_filter(__attribute__((unused)) void **state)
{
    enum {
        API_WITH_NOTIFICATIONS = 5
    }; /* libseccomp would ask the kernel, which qemu-user hides */
    struct error err;
    if (seccomp_api_set(API_WITH_NOTIFICATIONS) || filter_compile(&filter, &err))
        return -1;
    filter_settle_namespace_calls(&filter, false);
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_calls_that_stand_in_for_older_ones_are_allowed),
        cmocka_unit_test(clone_is_judged_by_its_first_argument_alone),
        cmocka_unit_test(only_ordinary_sockets_can_be_made),
        cmocka_unit_test(where_a_keeper_is_spared_init_sees_each_call_that_changes_a_namespace),
        cmocka_unit_test(of_the_socket_options_only_lingering_and_buffer_sizes_are_ignored),
        cmocka_unit_test(without_a_cgroup_memory_cannot_be_hidden_from_sampling),
        cmocka_unit_test(the_limits_of_another_process_can_only_be_read),
        cmocka_unit_test(only_a_marked_exit_is_shown_to_init),
        cmocka_unit_test(ways_out_are_refused_and_reported_by_name),
        cmocka_unit_test(no_range_of_allowed_calls_takes_in_a_neighbour),
        cmocka_unit_test(a_call_of_the_32_bit_architecture_kills),
    };
    return cmocka_run_group_tests(tests, compile_filter, NULL);
}
