/* The gateway keeps the host's network, and nothing else: its root is a tmpfs with only the
 * mirror's directories in it, it has no capabilities, and it can neither start a program, signal a
 * process nor reach a Unix socket. */
#include "network/gateway/confine.h"

#include <linux/netlink.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "network/confinement.h"
#include "network/gateway/mirror/downloader.h"
#include "network/gateway/mirror/mirror.h"
#include "sandbox/filter.h"
#include "sandbox/landlock.h"
#include "sandbox/mounts.h"

/* Any directory would do, since the mount on it is private. */
#define NEW_ROOT "/tmp"

/* Each step returns a negative number, with errno set, if it fails. */

/* These are mounts of the mirror's host paths, and then that of its cache. */
static int *trees;

/* Root may see paths that the sandboxes' user may not. Where even root may not make a mount, the
 * working directory at least is carried into the new mount namespace. */
static int open_directories(const struct gateway_settings *settings)
{
    const struct strings *paths = &settings->indexes.host_paths;
    trees = xcalloc(paths->count + 1, sizeof *trees);
    for (size_t i = 0; i < paths->count; i++)
        trees[i] = tree_clone(paths->items[i]);
    return *settings->cache_directory ? chdir(settings->cache_directory) : 0;
}

static int leave_root(const struct gateway_settings *settings)
{
    if (geteuid() != 0)
        return 0;
    if (confinement_switch_user((uid_t)settings->uid, (gid_t)settings->gid) < 0)
        return -1;
    return prctl(PR_SET_DUMPABLE, 1, 0, 0, 0); /* Otherwise it could not write its own id maps. */
}

static int enter_namespaces(const struct gateway_settings *settings)
{
    auto_free char *users = xformat("%1$lld %1$lld 1", (long long)settings->uid);
    auto_free char *groups = xformat("%1$lld %1$lld 1", (long long)settings->gid);
    if (unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWIPC) < 0 ||
        write_setting_at(AT_FDCWD, "/proc/self/setgroups", "deny") < 0 ||
        write_setting_at(AT_FDCWD, "/proc/self/uid_map", users) < 0)
        return -1;
    return write_setting_at(AT_FDCWD, "/proc/self/gid_map", groups);
}

static int clone_directories(const struct gateway_settings *settings)
{
    const struct strings *paths = &settings->indexes.host_paths;
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return -1;
    for (size_t i = 0; i < paths->count; i++)
        if (trees[i] < 0 && (trees[i] = tree_clone(paths->items[i])) < 0)
            return -1;
    return *settings->cache_directory ? (trees[paths->count] = tree_clone(".")) : 0;
}

static int attach_tree(int *tree, const char *path, uint64_t attributes)
{
    auto_close int fd = take_fd(tree);
    auto_free char *parent = xmemdup(path, (size_t)(strrchr(path, '/') - path));
    struct stat status;
    if (fstat(fd, &status) < 0 ||
        make_directories(S_ISDIR(status.st_mode) ? path : parent, 0755) < 0 ||
        (access(path, F_OK) < 0 && mknod(path, S_IFREG, 0) < 0) || tree_attach(fd, path) < 0 ||
        mount(NULL, path, NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return -1;
    return tree_restrict(AT_FDCWD, path, AT_RECURSIVE,
                         attributes | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC);
}

static int attach_directories(const struct gateway_settings *settings)
{
    const struct strings *paths = &settings->indexes.host_paths;
    for (size_t i = 0; i < paths->count; i++) {
        auto_free char *path = xformat("." HOST_DIRECTORY "%s", paths->items[i]);
        if (attach_tree(&trees[i], path, MOUNT_ATTR_RDONLY) < 0)
            return -1;
    }
    return *settings->cache_directory ? attach_tree(&trees[paths->count], "." CACHE_DIRECTORY, 0)
                                      : 0;
}

static int enter_new_root(const struct gateway_settings *settings)
{
    (void)umask(022);
    if (mount("root", NEW_ROOT, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "size=128m") < 0 ||
        chdir(NEW_ROOT) < 0 || attach_directories(settings) < 0 ||
        syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 || chdir("/") < 0 ||
        mkdir("/etc", 0755) < 0)
        return -1;
    /* These two sources are built into the C library. No other could be loaded here. */
    auto_close int fd = open("/etc/nsswitch.conf", O_WRONLY | O_CREAT | O_CLOEXEC, 0644);
    return fd < 0 ? -1 : write_all(fd, bytes_of("hosts: files dns\n"));
}

static int drop_privileges(__attribute__((unused)) const struct gateway_settings *settings)
{
    return confinement_drop_privileges();
}

static int apply_landlock(const struct gateway_settings *settings)
{
    int abi = landlock_abi();
    if (!abi)
        return 0;
    struct ruleset_attributes attributes = {
        .handled_files = ACCESS_UP_TO_REFER,
        .handled_network = abi >= 4 ? ACCESS_BIND_TCP : 0,
        .scoped = abi >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0,
    };
    const uint64_t replace = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE |
                             LANDLOCK_ACCESS_FS_MAKE_REG | LANDLOCK_ACCESS_FS_REMOVE_FILE;
    auto_close int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    if (ruleset < 0 || allow_beneath(ruleset, "/etc", replace) < 0)
        return -1;
    const uint64_t read = LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR;
    if ((settings->indexes.host_paths.count && allow_beneath(ruleset, HOST_DIRECTORY, read) < 0) ||
        (*settings->cache_directory && allow_beneath(ruleset, CACHE_DIRECTORY, read | replace) < 0))
        return -1;
    return (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}

/* clang-format off */
static const char *const allowed[] = {
    "read", "write", "readv", "writev", "lseek", "close", "fcntl", "pipe2", "splice", "eventfd2",
    "poll", "ppoll", "epoll_create1", "epoll_ctl", "epoll_wait", "epoll_pwait", "futex",
    "openat", "fstat", "newfstatat", "statx", "rename", "renameat", "renameat2",
    "getdents64", "unlinkat", "utimensat", "ftruncate", "fdatasync",
    "brk", "munmap", "mremap", "madvise",
    "accept4", "bind", "connect", "shutdown", "getsockname", "getpeername", "getsockopt",
    "setsockopt", "sendto", "recvfrom", "sendmsg", "recvmsg", "sendmmsg",
    "exit", "exit_group", "getpid", "gettid", "getuid", "geteuid", "getgid", "getegid", "rseq",
    "set_robust_list", "sched_yield", "sched_getaffinity",
    "rt_sigaction", "rt_sigprocmask", "rt_sigreturn", "sigaltstack", "restart_syscall",
    "clock_gettime", "gettimeofday", "time", "clock_nanosleep", "getrandom", "uname", "sysinfo",
    NULL,
};

static int load_filter(__attribute__((unused)) const struct gateway_settings *settings)
{
    const struct allowed_call conditional[] = {
        {"mmap", 1, {ARGUMENT_MASKED(2, PROT_EXEC, 0)}},
        {"mprotect", 1, {ARGUMENT_MASKED(2, PROT_EXEC, 0)}},
        {"clone", 1, {ARGUMENT_MASKED(0, CLONE_THREAD | CLONE_NEWNS | CLONE_NEWNET, CLONE_THREAD)}},
        {"tgkill", 1, {ARGUMENT_IS(0, (scmp_datum_t)getpid())}},
        {"prctl", 1, {ARGUMENT_IS(0, PR_SET_NAME)}},
        {"ioctl", 1, {ARGUMENT_IS(1, FIONREAD)}},
        {"socket", 1, {ARGUMENT_IS(0, AF_INET)}},
        {"socket", 1, {ARGUMENT_IS(0, AF_INET6)}},
        /* This lists the host's own addresses. */
        {"socket", 2, {ARGUMENT_IS(0, AF_NETLINK), ARGUMENT_IS(2, NETLINK_ROUTE)}},
        /* Unlike a pair for datagrams, this one cannot send to any other socket. */
        {"socketpair", 2, {ARGUMENT_IS(0, AF_UNIX), ARGUMENT_MASKED(1, 0xf, SOCK_STREAM)}},
    };
    /* clang-format on */
    return confinement_load_filter(allowed, conditional, COUNT_OF(conditional));
}

static const struct step {
    const char *name;
    int (*run)(const struct gateway_settings *settings);
} steps[] = {
    {"open the mirror's directories", open_directories},
    {"take the sandboxes' user", leave_root},
    {"create namespaces", enter_namespaces},
    {"mount the mirror's directories", clone_directories},
    {"enter a new root", enter_new_root},
    {"drop privileges", drop_privileges},
    {"apply Landlock", apply_landlock},
    /* The filter is last, so that it need not allow the steps above. */
    {"load the seccomp filter", load_filter},
};

void gateway_confine(const struct gateway_settings *settings)
{
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        if (steps[i].run(settings) < 0)
            report_and_exit(GATEWAY_CONTROL_FD, steps[i].name, errno);
}
