/* From a fresh clone to a finished sandbox. Each step returns -1 with errno set. */
#include <arpa/inet.h>
#include <linux/capability.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/inside/inside.h"
#include "sandbox/layout.h"
#include "sandbox/mounts.h"

static int map_ids(__attribute__((unused)) struct init *init)
{
    char map[32];
    (void)snprintf(map, sizeof map, "%d %d 1", SANDBOX_UID, SANDBOX_UID);
    /* setgroups is denied already, by inheritance. */
    if (write_setting_at(AT_FDCWD, "/proc/self/uid_map", map) < 0)
        return -1;
    return write_setting_at(AT_FDCWD, "/proc/self/gid_map", map);
}

/* All sandboxes are one host user, and share that user's quotas. */
static int set_quotas(__attribute__((unused)) struct init *init)
{
    static const char *const settings[][2] = {
        {"/proc/self/oom_score_adj", "1000"}, /* a host short of memory kills sandboxes first */
        {"/proc/sys/user/max_user_namespaces", "0"},
        {"/proc/sys/user/max_inotify_instances", "8"},
        {"/proc/sys/user/max_inotify_watches", "1024"},
    };
    static const struct {
        int resource;
        rlim_t soft, hard;
    } rlimits[] = {
        {RLIMIT_NOFILE, 1024, 4096},
        {RLIMIT_SIGPENDING, 1024, 1024},
        {RLIMIT_MSGQUEUE, 200000, 200000},
        {RLIMIT_MEMLOCK, 1 << 20, 1 << 20},
        {RLIMIT_NICE, 0, 0},
        {RLIMIT_RTPRIO, 0, 0},
        {RLIMIT_CORE, 1, 1}, /* unlike 0, this also stops a dump that the host pipes to a handler */
    };
    for (size_t i = 0; i < COUNT_OF(settings); i++)
        if (write_setting_at(AT_FDCWD, settings[i][0], settings[i][1]) < 0 && errno != ENOENT)
            return -1;
    for (size_t i = 0; i < COUNT_OF(rlimits); i++) {
        struct rlimit now;
        if (getrlimit(rlimits[i].resource, &now) < 0)
            return -1;
        struct rlimit next = {MIN(rlimits[i].soft, now.rlim_max),
                              MIN(rlimits[i].hard, now.rlim_max)};
        if (setrlimit(rlimits[i].resource, &next) < 0)
            return -1;
    }
    return 0;
}

/* The server must know how much a socket can hold, for those whose buffers it cannot read. */
static int bound_tcp_buffers(struct init *init)
{
    if (init->cgroups.count || init->order.shares_network)
        return 0;
    char sizes[48];
    (void)snprintf(sizes, sizeof sizes, "4096 %d %d", SAMPLED_TCP_BUFFER_BYTES / 2,
                   SAMPLED_TCP_BUFFER_BYTES);
    if (write_setting_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_rmem", sizes) < 0)
        return -1;
    return write_setting_at(AT_FDCWD, "/proc/sys/net/ipv4/tcp_wmem", sizes);
}

static int mount_proc(__attribute__((unused)) struct init *init)
{
    static const char *const host_secrets[] = {"/proc/cmdline", "/proc/keys"};
    if (mount("proc", "/proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(host_secrets); i++)
        if (mount("/dev/null", host_secrets[i], NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
            return -1;
    return 0;
}

/* The server keeps the tmpfs's context, through which it can change the size later. */
static int mount_disk(struct init *init)
{
    int context = init->handles.of[READY_DISK] = (int)syscall(SYS_fsopen, "tmpfs", FSOPEN_CLOEXEC);
    if (context < 0 || tmpfs_configure(context, init->order.disk_bytes, FSCONFIG_CMD_CREATE) < 0)
        return -1;
    auto_close int disk =
        (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV);
    if (disk < 0 || tree_attach(disk, "/tmp") < 0)
        return -1;
    for (int i = 0; i < WRITABLE_PLACE_COUNT; i++) {
        const char *place = writable_places[i];
        char source[32];
        (void)snprintf(source, sizeof source, "/tmp%s", strrchr(place, '/'));
        bool is_public = !strcmp(place, "/tmp") || !strcmp(place, "/dev/shm");
        if (mkdir(source, 0755) < 0 || (is_public && chmod(source, 01777) < 0) ||
            mount(source, place, NULL, MS_BIND, NULL) < 0)
            return -1;
    }
    return chdir("/");
}

/* A shared anonymous mapping keeps its pages when no process maps them, and only a cgroup can count
 * those. Without one the filter refuses such a mapping, and the shim maps a file of this tmpfs in
 * its place. Its size is no limit: a tmpfs without a size does not report its usage. A shared
 * mapping of /dev/zero is the same memory, so /dev/full stands in: it reads alike, and cannot be
 * mapped. */
static int mount_shared_mappings(struct init *init)
{
    if (init->cgroups.count)
        return 0;
    if (mount("mappings", SHARED_MAPPINGS, "tmpfs", MS_NOSUID | MS_NODEV,
              "size=1t,nr_inodes=64k,mode=700") < 0)
        return -1;
    return mount("/dev/full", "/dev/zero", NULL, MS_BIND, NULL);
}

static int mount_terminals(__attribute__((unused)) struct init *init)
{
    return mount("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "ptmxmode=666,max=16");
}

static int raise_loopback(struct init *init)
{
    if (init->order.shares_network)
        return 0;
    init->resolver = socket(AF_INET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    struct sockaddr_in address = {AF_INET, htons(53), {inet_addr(SANDBOX_RESOLVER)}};
    if (init->resolver < 0 || ioctl(init->resolver, SIOCSIFFLAGS, &loopback) < 0)
        return -1;
    return bind(init->resolver, (struct sockaddr *)&address, sizeof address);
}

static int drop_privileges(__attribute__((unused)) struct init *init)
{
    int capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    if (errno != EINVAL)
        return -1;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    /* Programs have init's user, and could otherwise open its memory and descriptors. */
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

static int bind_abstract(const char *name, int type)
{
    struct sockaddr_un address;
    socklen_t size = abstract_address(name, &address);
    auto_close int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, size) < 0 ||
        (type == SOCK_STREAM && listen(fd, 64) < 0))
        return -1;
    return take_fd(&fd);
}

static int open_handles(struct init *init)
{
    int *handles = init->handles.of;
    handles[READY_ROOT] = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    handles[READY_PIDFD] = (int)syscall(SYS_pidfd_open, getpid(), 0);
    init->handles.count = READY_REPORTS;
    if (handles[READY_ROOT] < 0 || handles[READY_PIDFD] < 0)
        return -1;
    if (init->order.shares_network)
        return 0;
    handles[init->handles.count++] = bind_abstract(REPORT_SOCKET, SOCK_STREAM);
    init->denials = bind_abstract(DENIAL_SOCKET, SOCK_DGRAM);
    if (handles[READY_REPORTS] < 0 || init->denials < 0)
        return -1;
    if (init->cgroups.count)
        return 0;
    return handles[init->handles.count++] =
               socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

static int load_filter(struct init *init)
{
    struct sock_fprog program = {init->order.filter.length, init->order.filter.code};
    const unsigned listen = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    const unsigned hold = 1U << 5; /* SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, from Linux 5.19 */
    init->refusals = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, listen | hold, &program);
    init->holds_calls = init->refusals >= 0;
    if (init->refusals < 0 && errno == EINVAL)
        init->refusals = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, listen, &program);
    if (init->refusals < 0)
        return -1;
    /* The server's copy outlasts init's, whose closing would let a held call return. */
    return init->handles.of[READY_REFUSALS] = fcntl(init->refusals, F_DUPFD_CLOEXEC, 3);
}

/* The order is the security argument. */
static const struct step {
    const char *name;
    int (*run)(struct init *init);
} steps[] = {
    {"map the sandbox's ids", map_ids},
    {"set the sandbox's quotas", set_quotas}, /* through the template's writable /proc */
    {"bound the TCP buffers", bound_tcp_buffers},
    {"mount /proc", mount_proc}, /* which this covers */
    {"mount the writable places", mount_disk},
    {"mount the place for shared mappings", mount_shared_mappings},
    {"mount /dev/pts", mount_terminals},
    {"raise the loopback", raise_loopback},
    {"drop privileges", drop_privileges},
    {"apply Landlock", landlock_confine},        /* forbids mounting from here on */
    {"open the server's handles", open_handles}, /* inside Landlock's scope, to be reachable */
    {"load the seccomp filter", load_filter},    /* last, so that it need not allow the above */
};

void confine(struct init *init)
{
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].run(init) < 0)
            report_and_exit(init->control, steps[i].name, errno);
    if (message_send(init->control, &(struct message){MESSAGE_READY}, &init->handles) < 0)
        _exit(0);
    fds_close(&init->handles);
}
