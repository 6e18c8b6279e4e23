/* The lists below name system calls. A name that this architecture or libseccomp does not know
 * is skipped, which refuses that call. */
#include "sandbox/filter.h"

#include <fcntl.h>
#include <linux/landlock.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <sched.h>
#include <seccomp.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/thread.h"
#include "sandbox/act.h"
#include "sandbox/cgroup.h"

static const char allowed[] =
    /* These work on descriptors. */
    "read write readv writev pread64 pwrite64 preadv pwritev preadv2 pwritev2 lseek close "
    "dup dup2 dup3 pipe pipe2 ioctl flock fsync fdatasync sync_file_range "
    "fadvise64 readahead sendfile splice tee copy_file_range ftruncate fallocate "
    /* These wait. */
    "poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait "
    "epoll_pwait2 eventfd eventfd2 signalfd signalfd4 timerfd_create timerfd_settime "
    "timerfd_gettime inotify_init inotify_init1 inotify_add_watch inotify_rm_watch futex "
    "futex_waitv pause nanosleep clock_nanosleep restart_syscall "
    /* These work on files. */
    "open openat openat2 creat stat lstat fstat newfstatat statx statfs fstatfs access faccessat "
    "faccessat2 getdents getdents64 getcwd chdir fchdir rename renameat renameat2 mkdir mkdirat "
    "rmdir link linkat unlink unlinkat symlink symlinkat readlink readlinkat chmod fchmod fchmodat "
    "fchmodat2 chown fchown lchown fchownat umask truncate mknod mknodat utime utimes futimesat "
    "utimensat getxattr lgetxattr fgetxattr listxattr llistxattr flistxattr setxattr lsetxattr "
    "fsetxattr removexattr lremovexattr fremovexattr "
    /* These manage memory. */
    "brk munmap mremap mprotect madvise msync mincore mlock mlock2 munlock mlockall "
    "munlockall "
    "membarrier pkey_alloc pkey_free pkey_mprotect map_shadow_stack "
    /* These manage processes. */
    "fork vfork exit wait4 waitid getpid getppid gettid getpgid getpgrp "
    "setpgid getsid setsid set_tid_address set_robust_list rseq arch_prctl prctl pidfd_open "
    "getrlimit setrlimit getrusage times getpriority setpriority ioprio_get sched_yield "
    "sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getscheduler "
    "sched_setscheduler sched_getattr sched_get_priority_max sched_get_priority_min "
    "sched_rr_get_interval getcpu "
    /* These confine further, or concern identity, which cannot change without capabilities. */
    "getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid "
    "setresuid setresgid setfsuid setfsgid setgroups capget capset seccomp "
    "landlock_create_ruleset landlock_add_rule landlock_restrict_self "
    /* These concern signals and time. */
    "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending "
    "rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack alarm getitimer "
    "setitimer timer_create timer_settime timer_gettime timer_getoverrun timer_delete "
    "clock_gettime clock_getres gettimeofday time uname sysinfo getrandom "
    /* These communicate within the sandbox's own network and IPC namespaces. */
    "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt "
    "sendto recvfrom sendmsg recvmsg sendmmsg recvmmsg shmat shmdt shmctl semop "
    "semtimedop semctl msgsnd msgrcv msgctl mq_unlink mq_timedsend mq_timedreceive "
    "mq_notify mq_getsetattr";

/* These fail quietly, because libraries try them and then do without, as libuv does with
 * io_uring at every start of Node. A filter cannot read clone3's flags, which sit behind a pointer.
 * ENOSYS sends libc back to clone, whose flags it can read. */
static const char absent[] =
    "clone3 mbind get_mempolicy set_mempolicy vmsplice io_setup io_uring_setup";

#define SYSTEM_V_IPC "shmget msgget semget"

/* These hold memory that no process has to map. Only a cgroup can count it, so without one they are
 * refused. */
static const char needing_cgroup[] = "memfd_create " SYSTEM_V_IPC;

/* Without a cgroup, these are allowed only as `conditions_without_cgroup` says. */
static const char narrowed_without_cgroup[] = "mmap fcntl close_range";

/* These do nothing: they would flush the host's disks, and a sandbox has none of its own. */
static const char ignored[] = "sync syncfs";

/* These fail with EPERM and are reported; some only where `conditions` does not let them through.
 * Whatever no list names fails quietly with ENOSYS, as on an older kernel. */
static const char refused[] =
    "clone prlimit64 personality unshare setns mount umount2 pivot_root chroot open_tree "
    "move_mount "
    "fsopen fsconfig fsmount fspick mount_setattr ptrace process_vm_readv process_vm_writev "
    "process_madvise pidfd_getfd kcmp bpf perf_event_open userfaultfd "
    "io_uring_enter io_uring_register keyctl add_key request_key init_module finit_module "
    "delete_module kexec_load kexec_file_load reboot swapon swapoff acct quotactl quotactl_fd "
    "syslog settimeofday clock_settime clock_adjtime adjtimex sethostname setdomainname iopl "
    "ioperm "
    "modify_ldt vhangup fanotify_init name_to_handle_at open_by_handle_at migrate_pages move_pages "
    "ioprio_set sched_setattr";

#define NEW_NAMESPACES                                                                            \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET)

/* Comparisons see 64 bits where the kernel may read 32, so each names what is allowed. */
/* clang-format off */
#define IS(argument, value) {argument, SCMP_CMP_EQ, value, 0}
#define MASKED(argument, mask, value) {argument, SCMP_CMP_MASKED_EQ, mask, value}
#define INTERNET(family, type, protocol) \
    {"socket", 3, {IS(0, family), MASKED(1, SOCKET_TYPE_MASK, type), IS(2, protocol)}}

#define OPTION_LEVEL(level) {"setsockopt", 1, {MASKED(1, 0xffffffff, level)}}
#define SOCKET_OPTIONS(first, count) \
    {"setsockopt", 2, {MASKED(1, 0xffffffff, SOL_SOCKET), MASKED(2, 0xffffffff & -(count), first)}}

static const struct condition {
    const char *name;
    unsigned count;
    struct scmp_arg_cmp tests[3];
} conditions[] = {
    {"exit_group", 1, {{1, SCMP_CMP_NE, EXIT_AHEAD, 0}}},
    /* Any other command waits for init: see sandbox/act.h. */
    {"execve", 1, {IS(5, EXEC_UNWATCHED)}},
    {"execveat", 1, {IS(5, EXEC_UNWATCHED)}},
    /* A process may change only its own limits, since init has the same user and must keep
     * working. */
    {"prlimit64", 1, {IS(0, 0)}},
    {"prlimit64", 1, {IS(2, 0)}},
    {"personality", 1, {IS(0, PER_LINUX)}},
    {"personality", 1, {IS(0, 0xffffffff)}},
    {"socketpair", 1, {IS(0, AF_UNIX)}},
    {"socket", 1, {IS(0, AF_UNIX)}},
    OPTION_LEVEL(IPPROTO_IP), OPTION_LEVEL(IPPROTO_IPV6), OPTION_LEVEL(IPPROTO_TCP),
    OPTION_LEVEL(IPPROTO_UDP), OPTION_LEVEL(SOL_NETLINK),
    /* These ranges leave out SO_SNDBUF, SO_RCVBUF and SO_LINGER. */
    SOCKET_OPTIONS(0, 4), SOCKET_OPTIONS(4, 2), SOCKET_OPTIONS(6, 1),
    SOCKET_OPTIONS(9, 1), SOCKET_OPTIONS(10, 2), SOCKET_OPTIONS(12, 1),
    SOCKET_OPTIONS(14, 2), SOCKET_OPTIONS(16, 16), SOCKET_OPTIONS(32, 32), SOCKET_OPTIONS(64, 64),
};

static const struct condition conditions_with_cgroup[] = {
    {"clone", 1, {MASKED(0, NEW_NAMESPACES, 0)}},
};

/* Each of these keeps memory where sampling can see it: see sandbox/sampling.c. */
static const struct condition conditions_without_cgroup[] = {
    /* A mapping is of a file, or else private and made of ordinary pages. */
    {"mmap", 1, {MASKED(3, MAP_ANONYMOUS, 0)}},
    {"mmap", 1, {MASKED(3, MAP_ANONYMOUS | MAP_SHARED | MAP_HUGETLB, MAP_ANONYMOUS)}},
    /* All threads of a process share one table of descriptors. */
    {"clone", 1, {MASKED(0, NEW_NAMESPACES | CLONE_THREAD, 0)}},
    {"clone", 1, {MASKED(0, NEW_NAMESPACES | CLONE_THREAD | CLONE_FILES, CLONE_THREAD | CLONE_FILES)}},
    {"close_range", 1, {MASKED(2, CLOSE_RANGE_UNSHARE, 0)}},
    /* A pipe keeps its usual size. */
    {"fcntl", 1, {{1, SCMP_CMP_LT, F_SETPIPE_SZ, 0}}},
    {"fcntl", 1, {MASKED(1, ~7ULL, F_SETPIPE_SZ + 1)}},
};

/* These are allowed with a cgroup, and otherwise ignored: the kernel may grant less in any case. */
static const struct condition buffer_sizes[] = {
    SOCKET_OPTIONS(SO_SNDBUF, 1), SOCKET_OPTIONS(SO_RCVBUF, 1),
};

/* This option is ignored. The last close of a lingering socket blocks, and a program can arrange for that close to
 * be the server's, by sending the socket along with a report. */
static const struct condition lingering = SOCKET_OPTIONS(SO_LINGER, 1);
_Static_assert(SO_SNDBUF == 7 && SO_RCVBUF == 8 && SO_LINGER == 13, "the ranges above leave these out");

/* This fails quietly. Each of Go's listeners tries multipath TCP first, and then does without. */
static const struct condition multipath[] = {
    INTERNET(AF_INET, SOCK_STREAM, IPPROTO_MPTCP), INTERNET(AF_INET6, SOCK_STREAM, IPPROTO_MPTCP),
};
/* clang-format on */

/* Takes the next name that this architecture has off a list. Returns its number, or -1 at the
 * end. */
static int next_syscall(const char **names)
{
    while (**names) {
        size_t size = strcspn(*names, " ");
        auto_free char *name = xmemdup(*names, size);
        *names += size + ((*names)[size] == ' ');
        int number = seccomp_syscall_resolve_name(name);
        if (number >= 0 && number < SYSCALL_NUMBERS)
            return number;
    }
    return -1;
}

static int add_conditions(scmp_filter_ctx context, uint32_t action, const struct condition *list,
                          size_t count)
{
    int r = 0;
    for (size_t i = 0; !r && i < count; i++)
        r = seccomp_rule_add_array(context, action, seccomp_syscall_resolve_name(list[i].name),
                                   list[i].count, list[i].tests);
    return r;
}

/* This action only marks places in the code, and filter_settle_namespace_calls() replaces it. */
#define NAMESPACE_CALL_ACTION SCMP_ACT_TRACE(1)

static int add_network_sockets(scmp_filter_ctx context)
{
    int r = 0;
    for (size_t i = 0; !r && i < COUNT_OF(network_sockets); i++) {
        const struct socket_kind *kind = &network_sockets[i];
        const struct condition condition = INTERNET(kind->family, kind->type, kind->protocol);
        r = add_conditions(context, NAMESPACE_CALL_ACTION, &condition, 1);
    }
    return r;
}

void filter_settle_namespace_calls(struct filter *filter, bool notifies_init)
{
    for (struct sock_filter *code = filter->code; code < filter->code + filter->length; code++)
        if (code->code == (BPF_RET | BPF_K) && code->k == NAMESPACE_CALL_ACTION)
            code->k = notifies_init ? SECCOMP_RET_USER_NOTIF : SECCOMP_RET_ALLOW;
}

static int add_rules(scmp_filter_ctx context, bool has_cgroup)
{
    const struct {
        const char *names;
        uint32_t action;
    } lists[] = {
        {has_cgroup ? "memfd_create" : "", SCMP_ACT_ALLOW},
        {has_cgroup ? "mq_open " SYSTEM_V_IPC : "mq_open", NAMESPACE_CALL_ACTION},
        {has_cgroup ? narrowed_without_cgroup : "", SCMP_ACT_ALLOW},
        {absent, SCMP_ACT_ERRNO(ENOSYS)},
        {ignored, SCMP_ACT_ERRNO(0)},
    };

    int r = 0;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        const char *names = lists[i].names;
        for (int number; !r && (number = next_syscall(&names)) >= 0;)
            r = seccomp_rule_add(context, lists[i].action, number, 0);
    }
    if (!r)
        r = add_conditions(context, SCMP_ACT_ALLOW, conditions, COUNT_OF(conditions));
    if (!r)
        r = add_network_sockets(context);
    if (!r && has_cgroup)
        r = add_conditions(context, SCMP_ACT_ALLOW, conditions_with_cgroup,
                           COUNT_OF(conditions_with_cgroup));
    if (!r && !has_cgroup)
        r = add_conditions(context, SCMP_ACT_ALLOW, conditions_without_cgroup,
                           COUNT_OF(conditions_without_cgroup));
    if (!r)
        r = add_conditions(context, has_cgroup ? SCMP_ACT_ALLOW : SCMP_ACT_ERRNO(0), buffer_sizes,
                           COUNT_OF(buffer_sizes));
    if (!r)
        r = add_conditions(context, SCMP_ACT_ERRNO(EPROTONOSUPPORT), multipath,
                           COUNT_OF(multipath));
    return r ? r : add_conditions(context, SCMP_ACT_ERRNO(0), &lingering, 1);
}

/* Every keeper pays for compiling the filter, by its length. libseccomp would spend an instruction
 * on each allowed call, but most have neighbouring numbers. So the filter opens with a binary
 * search among the edges of those ranges, and libseccomp's code follows for all the other calls. */
struct search {
    struct sock_filter *code; /* It has an instruction for each edge, then ALLOW, then the rest. */
    unsigned edges[UINT8_MAX - 1]; /* A jump reaches no further. The first edge opens a range. */
    unsigned edge_count;
};

/* Writes the search among edges `from` to `to` at `place`, and returns where to jump for it. */
static unsigned write_search(const struct search *search, unsigned place, unsigned from,
                             unsigned to)
{
    if (from == to)
        return search->edge_count + (from % 2 == 0);
    unsigned middle = (from + to) / 2, next = place + 1;
    unsigned below = write_search(search, next, from, middle);
    unsigned above = write_search(search, next + middle - from, middle + 1, to);
    search->code[place] =
        (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, search->edges[middle],
                                     (uint8_t)(above - next), (uint8_t)(below - next));
    return place;
}

static int write_allowed(struct filter *filter)
{
    bool is_allowed[SYSCALL_NUMBERS + 1] = {0};
    const char *names = allowed;
    for (int number; (number = next_syscall(&names)) >= 0;)
        is_allowed[number] = true;
    enum { OPENING_LENGTH = 3 };
    struct search search = {filter->code + OPENING_LENGTH};
    for (unsigned number = 0; number < COUNT_OF(is_allowed); number++) {
        if (is_allowed[number] == (search.edge_count % 2 == 1))
            continue;
        if (search.edge_count == COUNT_OF(search.edges) - 1)
            return -E2BIG;
        search.edges[search.edge_count++] = number;
    }
    const struct sock_filter opening[OPENING_LENGTH] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 0,
                 (uint8_t)(search.edge_count + 2)),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
    };
    memcpy(filter->code, opening, sizeof opening);
    (void)write_search(&search, 0, 0, search.edge_count);
    search.code[search.edge_count] =
        (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    filter->length = (uint16_t)(OPENING_LENGTH + search.edge_count + 1);
    return 0;
}

static int append_code(scmp_filter_ctx context, struct filter *filter)
{
    auto_close int file = memfd_create("filter", MFD_CLOEXEC);
    int r = file < 0 ? -errno : seccomp_export_bpf(context, file);
    if (r < 0)
        return r;
    size_t room = sizeof filter->code - filter->length * sizeof filter->code[0];
    ssize_t size = pread(file, filter->code + filter->length, room, 0);
    if (size <= 0 || (size_t)size == room)
        return -E2BIG;
    filter->length += (uint16_t)((size_t)size / sizeof filter->code[0]);
    return 0;
}

static void refuse_with(struct filter *filter, const char *names, uint8_t errnum)
{
    for (int number; (number = next_syscall(&names)) >= 0;)
        filter->refusals[number] = errnum;
}

/* A filter binds only the thread that loads it, and ends with it. */
static void *try_listener(void *is_taken)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    (void)prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    auto_close int listener =
        (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                     &(struct sock_fprog){1, &allow});
    *(bool *)is_taken = listener < 0 && errno == EBUSY;
    return NULL;
}

bool filter_can_have_listener(void)
{
    bool is_taken = false;
    pthread_t thread;
    struct error err;
    if (prctl(PR_GET_SECCOMP) > 0 &&
        thread_start("seccomp", try_listener, &is_taken, &thread, &err) >= 0)
        (void)pthread_join(thread, NULL);
    return !is_taken;
}

/* Wherever the code would notify init, it jumps to a new ending that gives init's answer. */
static int do_without_listener(struct filter *filter)
{
    struct sock_filter *code = filter->code;
    unsigned length = filter->length;
    for (unsigned i = 0; i < length; i++)
        if (code[i].code == (BPF_RET | BPF_K) && code[i].k == SECCOMP_RET_USER_NOTIF)
            code[i] = (struct sock_filter)BPF_STMT(BPF_JMP | BPF_JA, length - i - 1);
    code[length++] =
        (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    for (unsigned number = 0; number < SYSCALL_NUMBERS; number++) {
        if (length + 3 > COUNT_OF(filter->code))
            return -E2BIG;
        if (number == SYS_execve || number == SYS_execveat) {
            code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
            code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
        }
        if (!filter->refusals[number])
            continue;
        code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1);
        code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K,
                                                      SECCOMP_RET_ERRNO | filter->refusals[number]);
    }
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS);
    filter->length = (uint16_t)length;
    filter->has_no_listener = true;
    return 0;
}

static int compile(struct filter *filter, bool has_cgroup)
{
    scmp_filter_ctx context = seccomp_init(SCMP_ACT_NOTIFY);
    if (!context)
        return -ENOTSUP;
    int r = seccomp_attr_set(context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS);
    if (!r) /* This makes a binary tree, which loads faster than a list. */
        r = seccomp_attr_set(context, SCMP_FLTATR_CTL_OPTIMIZE, 2);
    if (!r)
        r = add_rules(context, has_cgroup);
    if (!r)
        r = write_allowed(filter);
    if (!r)
        r = append_code(context, filter);
    seccomp_release(context);

    filter->architecture = seccomp_arch_native();
    refuse_with(filter, refused, EPERM);
    refuse_with(filter, "socket socketpair", EAFNOSUPPORT);
    refuse_with(filter, needing_cgroup, ENOSYS);
    refuse_with(filter, "mmap fcntl", EPERM);
    if (!r && !filter_can_have_listener())
        r = do_without_listener(filter);
    if (r < 0)
        filter->length = 0;
    return r;
}

int filter_compile(struct filter *ret, struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct filter with_cgroup, without_cgroup;
    LOCK(&lock);
    bool has_cgroup = cgroup_home.version != CGROUP_NONE;
    struct filter *compiled = has_cgroup ? &with_cgroup : &without_cgroup;
    int r = compiled->length ? 0 : compile(compiled, has_cgroup);
    if (r < 0)
        return fail(err, -r, "cannot build the seccomp filter: %m");
    *ret = *compiled;
    return 0;
}

char *syscall_name(int number)
{
    return number < 0 ? NULL : seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
}

int landlock_abi(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    /* Version 1 refuses every rename between directories, which ordinary programs need. */
    return abi >= 2 ? (int)abi : 0;
}
