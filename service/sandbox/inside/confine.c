/* These steps turn a freshly cloned init into a finished sandbox. One that fails returns -1 with
 * errno set. The keeper has loaded the seccomp allowlist, so a step can use only the calls that
 * programs can, and those of sandbox/mounts.h. Any other would wait for ever. */
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "sandbox/inside/inside.h"
#include "sandbox/landlock.h"
#include "sandbox/layout.h"
#include "sandbox/mounts.h"

int map_own_ids(void)
{
    char map[32];
    (void)snprintf(map, sizeof map, "%d %d 1", SANDBOX_UID, SANDBOX_UID);
    /* The namespace has inherited the denial of setgroups that a gid map requires. */
    if (write_setting_at(AT_FDCWD, "/proc/self/uid_map", map) < 0)
        return -1;
    return write_setting_at(AT_FDCWD, "/proc/self/gid_map", map);
}

/* All sandboxes are one user on the host, so none may use up that user's quotas. */
static int set_quotas(void)
{
    static const char *const settings[][2] = {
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
        /* Unlike 0, a limit of 1 also stops a dump that the host pipes to a handler. */
        {RLIMIT_CORE, 1, 1},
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

int restrict_user_namespace(void)
{
    if (set_quotas() < 0)
        return -1;
    /* This leaves the caller its own capabilities, and keeps any exec from gaining one. */
    int capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    return errno == EINVAL ? 0 : -1;
}

/* With a cgroup, the user namespace is the keeper's, which has done this. */
static int prepare_user_namespace(struct init *init)
{
    if (init->cgroups.count)
        return 0;
    return map_own_ids() < 0 ? -1 : restrict_user_namespace();
}

static int mount_proc(__attribute__((unused)) struct init *init)
{
    return mount_marked("proc", "/proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC,
                        NULL);
}

static int cover_host_secrets(__attribute__((unused)) struct init *init)
{
    static const char *const secrets[] = {"/proc/cmdline", "/proc/keys"};
    for (size_t i = 0; i < COUNT_OF(secrets); i++)
        if (mount_marked("/dev/null", secrets[i], NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
            return -1;
    return 0;
}

/* A shared anonymous mapping keeps its pages when no process maps them, and only a cgroup can
 * count those. Without one the filter refuses such a mapping, and the shim maps a file of this
 * tmpfs in its place. It has a size only because a tmpfs without one does not report its usage. A
 * shared mapping of /dev/zero is the same kind of memory, so /dev/full stands in for that device:
 * it reads alike, and cannot be mapped. */
static int mount_shared_mappings(struct init *init)
{
    if (init->cgroups.count)
        return 0;
    if (mount_marked("mappings", SHARED_MAPPINGS, "tmpfs", MS_NOSUID | MS_NODEV,
                     "size=1t,nr_inodes=64k,mode=700") < 0)
        return -1;
    return mount_marked("/dev/full", "/dev/zero", NULL, MS_BIND, NULL);
}

static int mount_terminals(__attribute__((unused)) struct init *init)
{
    _Static_assert(SANDBOX_MAX_TERMINALS == 16, "the options below repeat it");
    return mount_marked("devpts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
                        "ptmxmode=666,max=16");
}

static int drop_privileges(__attribute__((unused)) struct init *init)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    /* Programs have init's user, and could otherwise open its memory and descriptors. */
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

/* Landlock is a second line behind the read-only mounts: only the writable places can be
 * changed. A session's grant on its root covers every mount below it, so there the mounts stand
 * alone. */
#define ACCESS_READ \
    (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)

static int apply_landlock(struct init *init)
{
    int abi = init->request->landlock_abi;
    if (!abi)
        return 0;
    uint64_t truncate = abi >= 3 ? ACCESS_TRUNCATE : 0;
    struct ruleset_attributes attributes = {
        .handled_files = ACCESS_UP_TO_REFER | truncate,
        .scoped = abi >= 6 ? SCOPE_SOCKETS_AND_SIGNALS : 0,
    };
    auto_close int ruleset =
        (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    if (ruleset < 0)
        return -1;
    uint64_t write = attributes.handled_files &
                     ~(uint64_t)(LANDLOCK_ACCESS_FS_MAKE_CHAR | LANDLOCK_ACCESS_FS_MAKE_BLOCK);
    if (allow_beneath(ruleset, "/", init->request->use == USE_SESSION ? write : ACCESS_READ) < 0 ||
        allow_beneath(ruleset, "/dev", LANDLOCK_ACCESS_FS_WRITE_FILE | truncate) < 0)
        return -1;

    /* Files can be made there only with O_TMPFILE, so none outlasts its last user. */
    if (!init->cgroups.count &&
        allow_beneath(ruleset, SHARED_MAPPINGS, LANDLOCK_ACCESS_FS_WRITE_FILE | truncate) < 0)
        return -1;

    for (int i = 0; i < WRITABLE_PLACE_COUNT; i++)
        if (allow_beneath(ruleset, writable_places[i], write) < 0)
            return -1;
    if (*init->request->writable_mount &&
        allow_beneath(ruleset, init->request->writable_mount, write) < 0)
        return -1;
    return (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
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
    handles[READY_PIDFD] = (int)syscall(SYS_pidfd_open, getpid(), 0);
    init->handles.count = READY_REPORTS;
    if (handles[READY_PIDFD] < 0)
        return -1;
    if (init->request->shares_network)
        return 0;
    handles[init->handles.count++] = bind_abstract(REPORT_SOCKET, SOCK_STREAM);
    init->denials = bind_abstract(DENIAL_SOCKET, SOCK_DGRAM);
    handles[init->handles.count++] = fcntl(init->resolver, F_DUPFD_CLOEXEC, 3);
    if (handles[READY_REPORTS] < 0 || handles[READY_RESOLVER] < 0 || init->denials < 0)
        return -1;
    if (init->cgroups.count)
        return 0;
    return handles[init->handles.count++] = take_fd(&init->sock_diag);
}

static int complete_filter(struct init *init)
{
    if (filter_end_exception(&init->request->filter, init->clone_flags) < 0)
        return -1;
    /* The server gets a copy, because closing the last one would let a held call return. Without a
     * listener, any descriptor will do to keep the later ones in their places. */
    return init->handles.of[READY_REFUSALS] = init->refusals >= 0
                                                  ? fcntl(init->refusals, F_DUPFD_CLOEXEC, 3)
                                                  : open("/dev/null", O_RDONLY | O_CLOEXEC);
}

/* The sandbox is secure only if the steps run in this order. */
static const struct step {
    const char *name;
    int (*run)(struct init *init);
} steps[] = {
    /* This step writes to the template's /proc, which the new one then covers. */
    {"set up the user namespace", prepare_user_namespace},
    /* These two go in the outer root, where the server reads them, and are bound from there. */
    {"mount /proc", mount_proc},
    {"mount the place for shared mappings", mount_shared_mappings},
    {"mount the root", root_mount},
    {"describe the CPUs", root_show_cpus},
    {"enter the root", root_enter},
    {"cover the host's secrets in /proc", cover_host_secrets},
    {"mount /dev/pts", mount_terminals},
    {"drop privileges", drop_privileges},
    {"apply Landlock", apply_landlock}, /* It forbids mounting from here on. */
    /* Programs can reach only sockets that were made inside Landlock's scope. */
    {"open the server's handles", open_handles},
    {"complete the seccomp filter", complete_filter},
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
