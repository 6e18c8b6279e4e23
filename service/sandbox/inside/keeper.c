/* A keeper is a fork of the template that saves a series of sandboxes their largest costs. It holds
 * their user, network, IPC, UTS and cgroup namespaces and their seccomp filter, and it lends its
 * memory to each one's init in turn. The PID and mount namespaces and the root are
 * new each time.
 *
 * Nothing may pass from one sandbox to the next, so a keeper goes on only after one that left all
 * that untouched:
 *
 * - The filter shows init every call that would make an IPC object, or a TCP, UDP or routing
 *   socket. Init kills the keeper before it lets such a call through, so a namespace that has ever
 *   had one is never used again. Unix sockets leave no trace once closed, and the kernel counts
 *   those that are open. Nothing else in these namespaces can be changed without a capability.
 * - Init also kills the keeper before it reads anything else that a program made. The memory is
 * then init's alone, so a flaw in init cannot reach the keeper, which has capabilities.
 * - All that init learns of a program otherwise is how it ended. That is on init's own stack, which
 *   is given back to the kernel. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <net/if.h>
#include <poll.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#endif

#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/inside/inside.h"
#include "sandbox/layout.h"

enum { INIT_STACK_BYTES = 1 << 20 };

/* The kernel's account of a network namespace, as text. */
struct network_state {
    char sockets[32];   /* The number of open sockets, of every family. */
    char devices[1024]; /* Each device, with its counts of packets. */
};

struct keeper {
    int socket;
    struct spawn_request *request;
    struct fds fds; /* These came with the request: the control socket, and then the cgroup's. */
    int resolver, sock_diag, sockets_file, devices_file;
    struct network_state when_new;
    int tripwire[2]; /* A byte in this pipe kills the keeper. */
    struct listener listener;
    int clone_flags; /* The filter allows these, and each init refuses them again. */
    char *init_stack;
    volatile bool is_memory_sound;
    jmp_buf in_new_process;
    volatile int command_socket; /* Only a new process sets this, in its own copy. */
};

/* Setting up. A step that fails returns -1 with errno set. */

/* A host that is short of memory kills sandboxes first. They inherit this. */
static int yield_memory(__attribute__((unused)) struct keeper *keeper)
{
    int r = write_setting_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    return r == -ENOENT ? 0 : r;
}

static bool has_cgroup(const struct keeper *keeper)
{
    return keeper->fds.count > 1;
}

static int prepare_user_namespace(struct keeper *keeper)
{
    if (map_own_ids() < 0)
        return -1;
    /* Otherwise each init makes a user namespace of its own: see clone_flags(). */
    return has_cgroup(keeper) ? restrict_user_namespace() : 0;
}

/* Without a cgroup the server counts what sockets hold. It must know how much one can hold, for
 * those whose buffers it cannot read. */
static int prepare_counting(struct keeper *keeper)
{
    if (has_cgroup(keeper))
        return 0;
    char sizes[48];
    (void)snprintf(sizes, sizeof sizes, "4096 %d %d", SAMPLED_TCP_BUFFER_BYTES / 2,
                   SAMPLED_TCP_BUFFER_BYTES);
    if (write_setting_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_rmem", sizes) < 0 ||
        write_setting_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_wmem", sizes) < 0)
        return -1;
    return keeper->sock_diag = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

static int open_low_ports(struct keeper *keeper)
{
    if (!keeper->request->opens_low_ports)
        return 0;
    return write_setting_at(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
}

static int raise_loopback(struct keeper *keeper)
{
    keeper->resolver = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    struct sockaddr_in address = {AF_INET, htons(53), {inet_addr(SANDBOX_RESOLVER)}};
    if (keeper->resolver < 0 || ioctl(keeper->resolver, SIOCSIFFLAGS, &loopback) < 0)
        return -1;
    return bind(keeper->resolver, (struct sockaddr *)&address, sizeof address);
}

static int read_network_state(const struct keeper *keeper, struct network_state *ret)
{
    *ret = (struct network_state){0};
    if (pread(keeper->sockets_file, ret->sockets, sizeof ret->sockets - 1, 0) <= 0 ||
        pread(keeper->devices_file, ret->devices, sizeof ret->devices - 1, 0) <= 0)
        return -1;
    *strchrnul(ret->sockets, '\n') = '\0'; /* The other lines count the whole host's. */
    return 0;
}

static int note_network_state(struct keeper *keeper)
{
    keeper->sockets_file = open("/proc/self/net/sockstat", O_RDONLY | O_CLOEXEC);
    keeper->devices_file = open("/proc/self/net/dev", O_RDONLY | O_CLOEXEC);
    return read_network_state(keeper, &keeper->when_new);
}

/* Init cannot signal a process outside its PID namespace, but it can have the kernel do so. */
static int set_tripwire(struct keeper *keeper)
{
    if (pipe2(keeper->tripwire, O_CLOEXEC) < 0 ||
        fcntl(keeper->tripwire[0], F_SETOWN, getpid()) < 0 ||
        fcntl(keeper->tripwire[0], F_SETSIG, SIGKILL) < 0)
        return -1;
    return fcntl(keeper->tripwire[0], F_SETFL, O_ASYNC);
}

static int map_init_stack(struct keeper *keeper)
{
    size_t guard = (size_t)getpagesize();
    char *area = mmap(NULL, guard + INIT_STACK_BYTES, PROT_NONE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (area == MAP_FAILED)
        return -1;
    keeper->init_stack = area + guard;
    return mprotect(keeper->init_stack, INIT_STACK_BYTES, PROT_READ | PROT_WRITE);
}

/* Without a cgroup, an rlimit counts the processes of a user namespace, and must not count the
 * keeper. */
static int clone_flags(const struct keeper *keeper)
{
    return CLONE_NEWPID | CLONE_NEWNS | (has_cgroup(keeper) ? 0 : CLONE_NEWUSER) | CLONE_VM |
           SIGCHLD;
}

static int load_filter(struct keeper *keeper)
{
    keeper->clone_flags = clone_flags(keeper);
    return filter_load_allowlist(&keeper->request->filter, keeper->clone_flags, &keeper->listener);
}

static const struct step {
    const char *name;
    int (*run)(struct keeper *keeper);
    bool needs_own_network;
} steps[] = {
    {"set up the user namespace", prepare_user_namespace},
    {"set the sandbox's quotas", yield_memory},
    {"bound the TCP buffers", prepare_counting, true},
    {"open the ports below 1024", open_low_ports, true},
    {"raise the loopback", raise_loopback, true},
    {"read the state of the network", note_network_state, true},
    {"tie the keeper to a pipe", set_tripwire},
    {"make a stack for init", map_init_stack},
    {"load the seccomp filter", load_filter},
};

static void set_up(struct keeper *keeper)
{
    for (const struct step *step = steps; step < steps + COUNT_OF(steps); step++)
        if (!(step->needs_own_network && keeper->request->shares_network) && step->run(keeper) < 0)
            report_and_exit(keeper->fds.of[0], step->name, errno);
}

/* In init */

void keeper_dismiss(struct init *init)
{
    /* Only the keeper holds the other end, so EPIPE says that it is dead already. */
    if (init->tripwire >= 0 && write(init->tripwire, "", 1) != 1 && errno != EPIPE)
        _exit(127);
    close_fd(&init->tripwire);
}

/* The kernel forgets this registration in a clone that shares memory, and libc relies on it. */
static void register_restartable_sequences(void)
{
#ifdef RSEQ_SIG
    if (__rseq_size)
        (void)syscall(SYS_rseq, (char *)__builtin_thread_pointer() + __rseq_offset,
                      __rseq_size > 32 ? __rseq_size : 32, 0, RSEQ_SIG);
#endif
}

static int become_init(void *argument)
{
    struct keeper *keeper = argument;
    struct init init = {
        .request = keeper->request,
        .control = keeper->fds.of[0],
        .cgroups.count = keeper->fds.count - 1,
        .tripwire = keeper->tripwire[1],
        .is_memory_sound = &keeper->is_memory_sound,
        .clone_flags = keeper->clone_flags,
        .refusals = keeper->listener.fd,
        .holds_calls = keeper->listener.holds_calls,
        .resolver = keeper->resolver,
        .sock_diag = keeper->sock_diag,
        .denials = -1,
    };
    memcpy(init.cgroups.of, keeper->fds.of + 1, init.cgroups.count * sizeof(int));
    struct fds kept = keeper->fds;
    kept.of[kept.count++] = init.tripwire;
    kept.of[kept.count++] = init.refusals;
    kept.of[kept.count++] = init.resolver;
    if (!has_cgroup(keeper))
        kept.of[kept.count++] = init.sock_diag;
    if (close_others(&kept) < 0)
        report_and_exit(init.control, "close the keeper's descriptors", errno);
    if (!init.request->spares_keeper)
        keeper_dismiss(&init);
    confine(&init);
    keeper->command_socket = init_serve(&init);
    /* This is a new process, which carries on from where the template stopped. */
    register_restartable_sequences();
    _longjmp(keeper->in_new_process, 1);
}

/* In the keeper */

/* Returns when that init has ended. */
static void run_init(struct keeper *keeper)
{
    keeper->is_memory_sound = false;
    const struct fds passed_on = keeper->fds;
    struct pollfd dismissal = {keeper->tripwire[0], POLLIN};
    if (clone(become_init, keeper->init_stack + INIT_STACK_BYTES, keeper->clone_flags, keeper) < 0)
        report_and_exit(keeper->fds.of[0], "create namespaces", errno);
    /* Until init has ended, the memory is init's, libc's state included. CLONE_VFORK would see to
     * that, but the host's load average would then count each waiting keeper. With SIGCHLD ignored,
     * the wait fails with ECHILD once there is no child left. */
    for (size_t i = 0; i < passed_on.count; i++)
        (void)syscall(SYS_close, passed_on.of[i]);
    (void)syscall(SYS_wait4, -1, NULL, 0, NULL);
    /* The kernel drops the pipe's signal without a word where a security module forbids it. */
    if (errno != ECHILD || poll(&dismissal, 1, 0) != 0)
        _exit(0);
    keeper->fds.count = 0;
    if (!keeper->is_memory_sound ||
        madvise(keeper->init_stack, INIT_STACK_BYTES, MADV_DONTNEED) < 0)
        _exit(0);
}

static bool is_network_as_new(const struct keeper *keeper)
{
    struct network_state now;
    struct pollfd unread[] = {{keeper->resolver, POLLIN}, {keeper->sock_diag, POLLIN}};
    return read_network_state(keeper, &now) == 0 &&
           !strcmp(now.sockets, keeper->when_new.sockets) &&
           !strcmp(now.devices, keeper->when_new.devices) && poll(unread, COUNT_OF(unread), 0) == 0;
}

/* The server asks only when every process of the last sandbox is gone. If the keeper ends instead
 * of answering, the server turns to the template. */
static void await_request(struct keeper *keeper)
{
    if (packet_receive(keeper->socket, keeper->request, sizeof *keeper->request, &keeper->fds, 0) <
            0 ||
        !keeper->fds.count || !is_network_as_new(keeper))
        _exit(0);
    /* The last init cleared this, and the next needs it to write its own files in /proc. */
    if (prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        _exit(0);
}

int keeper_serve(struct spawn_request *request, const struct fds *fds)
{
    struct keeper keeper = {.request = request, .fds = *fds, .resolver = -1, .sock_diag = -1};
    keeper.socket = keeper.fds.of[--keeper.fds.count];
    if (close_others(fds) < 0)
        report_and_exit(fds->of[0], "close the template's descriptors", errno);
    set_up(&keeper);
    if (_setjmp(keeper.in_new_process))
        return keeper.command_socket;
    for (;;) {
        run_init(&keeper);
        await_request(&keeper);
    }
}
