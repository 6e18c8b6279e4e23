#include "sandbox/launcher.h"

#include <fcntl.h>
#include <grp.h>
#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/limits.h"
#include "base/wire.h"
#include "sandbox/cpus.h"
#include "sandbox/layout.h"
#include "sandbox/mounts.h"
#include "sandbox/protocol.h"
#include "sandbox/public_copy.h"
#include "sandbox/rootfs_spec.h"

static void require(int result, const char *step)
{
    if (result < 0)
        report_and_exit(TEMPLATE_FD, step, errno);
}

/* Any host directory would do: the mount on it is private, and all sources are open by then. */
#define NEW_ROOT "/tmp"

static void require_at(int result, const char *action, const char *path)
{
    int errnum = errno;
    if (result < 0)
        report_and_exit(TEMPLATE_FD, xformat("%s %s", action, path), errnum);
}

static uint64_t bind_attributes(enum entry_kind kind)
{
    switch (kind) {
    case ENTRY_BIND:
        return MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY;
    case ENTRY_BIND_WRITABLE:
        return MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
    /* A read-only mount guards the node, and still lets the device be written. */
    case ENTRY_DEVICE:
        return MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY;
    default:
        return 0;
    }
}

static int *root_open_sources(const struct rootfs_spec *rootfs)
{
    require_at(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL), "make private the mounts of",
               "/");
    int *trees = xcalloc(rootfs->entry_count, sizeof *trees);
    for (size_t i = 0; i < rootfs->entry_count; i++) {
        const char *source = rootfs->entries[i].source.data;
        uint64_t attributes = bind_attributes(rootfs->entries[i].kind);
        trees[i] = -1;
        if (rootfs->entries[i].kind == ENTRY_COPY) {
            trees[i] = open(source, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
            /* Its package may have been removed since the service started. */
            require_at(errno == ENOENT || errno == EACCES ? 0 : trees[i], "open", source);
        }
        if (!attributes)
            continue;
        trees[i] = tree_clone(source);
        require_at(trees[i], "bind", source);
        require_at(tree_restrict(trees[i], "", AT_EMPTY_PATH | AT_RECURSIVE, attributes),
                   "restrict", source);
    }
    return trees;
}

static int make_parents(const char *path)
{
    const char *slash = strrchr(path, '/');
    auto_free char *parent = slash ? xmemdup(path, (size_t)(slash - path)) : NULL;
    return parent ? make_directories(parent, 0755) : 0;
}

static int make_file(const char *path, struct bytes content, mode_t mode)
{
    auto_close int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    return fd < 0 ? -1 : write_all(fd, content);
}

static int attach(int tree, const char *path)
{
    struct stat source;
    if (fstat(tree, &source) < 0)
        return -1;
    if (access(path, F_OK) < 0) {
        int r = S_ISDIR(source.st_mode) ? mkdir(path, 0755) : make_file(path, bytes_of(""), 0644);
        if (r < 0)
            return r;
    }
    return tree_attach(tree, path);
}

static int hide(const char *path)
{
    struct stat found;
    if (stat(path, &found) < 0)
        return errno == ENOENT || errno == ENOTDIR || errno == EACCES ? 0 : -1;
    if (S_ISDIR(found.st_mode))
        return mount("hidden", path, "tmpfs", MS_RDONLY | MS_NOSUID | MS_NODEV, "size=4k,mode=0");
    return mount("dev/null", path, NULL, MS_BIND, NULL);
}

/* A host without overlayfs does without the added files. */
static int overlay(const char *path, const char *added)
{
    auto_close int top = open(added, O_PATH | O_CLOEXEC), bottom = open(path, O_PATH | O_CLOEXEC);
    auto_free char *layers = xformat("lowerdir=/proc/self/fd/%d:/proc/self/fd/%d", top, bottom);
    (void)mount("overlay", path, "overlay", MS_RDONLY | MS_NOSUID | MS_NODEV, layers);
    return 0;
}

static bool is_program(struct bytes content)
{
    return bytes_start_with(content, "\177ELF") || bytes_start_with(content, "#!");
}

/* The working directory is the new root. */
static int create_entry(const struct root_entry *entry, int tree)
{
    const char *path = entry->path + 1;
    if (entry->kind == ENTRY_HIDDEN)
        return hide(path);
    if (make_parents(path) < 0)
        return -1;
    switch (entry->kind) {
    case ENTRY_DIRECTORY:
        return make_directories(path, 0755);
    case ENTRY_FILE:
        return make_file(path, entry->source, is_program(entry->source) ? 0755 : 0644);
    case ENTRY_LINK:
        return symlink(entry->source.data, path);
    case ENTRY_COPY:
        return tree < 0 ? 0 : copy_public(tree, AT_FDCWD, path);
    case ENTRY_OVERLAY:
        return overlay(path, entry->source.data + 1);
    case ENTRY_SCRATCH:
        if (make_directories(path, 0755) < 0)
            return -1;
        return mount("scratch", path, "tmpfs", MS_NOSUID | MS_NODEV, "size=32m,mode=755");
    default:
        return attach(tree, path);
    }
}

static void root_enter(const struct rootfs_spec *rootfs, const int *trees)
{
    require_at(mount("root", NEW_ROOT, "tmpfs", MS_NOSUID | MS_NODEV, "size=64m,mode=755"),
               "mount a new root on", NEW_ROOT);
    require_at(chdir(NEW_ROOT), "enter", NEW_ROOT);
    for (size_t i = 0; i < rootfs->entry_count; i++)
        require_at(create_entry(&rootfs->entries[i], trees[i]), "set up", rootfs->entries[i].path);

    require_at(make_directories(&SHARED_MAPPINGS[1], 0755), "create", SHARED_MAPPINGS);
    require_at(cpus_describe(&CPU_DIRECTORY[1], TEMPLATE_CPUS), "create", CPU_DIRECTORY);

    /* The kernel mounts a /proc only where a whole one is visible, so this one is mounted before
     * the host's goes. It stays writable and uncovered, since each sandbox needs it for the same
     * reason. */
    require_at(mkdir("proc", 0755), "create", "/proc");
    require_at(mount("proc", "proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL), "mount",
               "/proc");

    require_at((int)syscall(SYS_pivot_root, ".", "."), "pivot to", "the new root");
    require_at(umount2(".", MNT_DETACH), "detach", "the host's root");
    require_at(chdir("/"), "enter", "the new root");
    require_at(tree_restrict(AT_FDCWD, "/", 0, MOUNT_ATTR_RDONLY), "make read-only",
               "the new root");
}

static void write_process_file(pid_t pid, const char *name, const char *text)
{
    auto_free char *path = xformat("/proc/%d/%s", pid, name);
    auto_free char *step = xformat("write the user namespace's %s", name);
    require(write_setting_at(AT_FDCWD, path, text), step);
}

static void map_ids(pid_t child, int64_t host_uid, int64_t host_gid)
{
    auto_free char *users = xformat("%d %lld 1", SANDBOX_UID, (long long)host_uid);
    auto_free char *groups = xformat("%d %lld 1", SANDBOX_UID, (long long)host_gid);
    write_process_file(child, "setgroups", "deny");
    write_process_file(child, "uid_map", users);
    write_process_file(child, "gid_map", groups);
}

/* What the server happened to be started with must not show through to programs. */
static void reset_inherited_state(void)
{
    (void)umask(022);
    struct rlimit stack;
    require(getrlimit(RLIMIT_STACK, &stack), "read the stack limit");
    stack.rlim_cur = MIN((rlim_t)(8 * MIB), stack.rlim_max);
    require(setrlimit(RLIMIT_STACK, &stack), "set the stack limit");
}

/* `lifeline` gives one byte when the ids are mapped, and hangs up if the launcher dies. */
__attribute__((noreturn)) static void become_template(const struct rootfs_spec *rootfs,
                                                      int lifeline)
{
    char mapped = 0;
    if (read(lifeline, &mapped, 1) != 1)
        _exit(127);
    reset_inherited_state();

    /* Host paths are opened while this is still the service's own user, who may see them. */
    const int *trees = root_open_sources(rootfs);
    require(setresgid(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID), "take the sandbox's group");
    require(setresuid(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID), "take the sandbox's user");
    root_enter(rootfs, trees);
    require(sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)), "set the host name");
    require(chdir(SANDBOX_WORKSPACE), "enter the workspace");

    /* This must follow the change of user, which would clear it. */
    require(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the template to its launcher");
    if (await_fd(lifeline, POLLIN, now_us()) == 0)
        _exit(127);
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up new privileges");

    /* The user is not root in the namespace, so this also drops every capability. */
    execve(rootfs->argv.items[0], rootfs->argv.items, rootfs->env.items);
    int errnum = errno;
    report_and_exit(TEMPLATE_FD, xformat("start %s", rootfs->argv.items[0]), errnum);
}

/* Killing the first process of a PID namespace kills all of it, nested sandboxes included. */
static void supervise(pid_t template)
{
    int pidfd = (int)syscall(SYS_pidfd_open, template, 0);
    struct pollfd ends[] = {{.fd = pidfd, .events = POLLIN},
                            {.fd = TEMPLATE_FD, .events = POLLRDHUP}};
    if (pidfd >= 0)
        (void)TEMP_FAILURE_RETRY(poll(ends, COUNT_OF(ends), -1));
    (void)kill(template, SIGKILL);
    (void)TEMP_FAILURE_RETRY(waitpid(template, NULL, 0));
}

int launcher_main(void)
{
    auto_buffer struct buffer spec = {0};
    if (read_all(LAUNCHER_SPEC_FD, 64 * MIB, &spec) < 0) {
        (void)fputs("cordon: the launcher is started by the service, not by hand\n", stderr);
        return 2;
    }
    (void)prctl(PR_SET_NAME, "cordon-launcher");
    require(close_range(LAUNCHER_SPEC_FD, ~0U, 0), "close inherited descriptors");

    struct wire_reader reader = {buffer_bytes(&spec)};
    int64_t host_uid = wire_read_integer(&reader), host_gid = wire_read_integer(&reader);
    auto_rootfs_spec struct rootfs_spec rootfs = {0};
    if (reader.broken || !host_uid || !rootfs_spec_decode(reader.rest, &rootfs))
        report_and_exit(TEMPLATE_FD, "read the template's description", EBADMSG);
    cpus_add_variables(&rootfs.env, TEMPLATE_CPUS);
    /* Programs may raise their stack limit, since memory_mb binds them. Only root can undo a hard
     * limit that the service was started with. */
    (void)setrlimit(RLIMIT_STACK, &(struct rlimit){8 * MIB, RLIM_INFINITY});
    if (geteuid() == 0 && getgroups(0, NULL) > 0)
        require(setgroups(0, NULL), "drop root's groups");

    int lifeline[2];
    require(pipe2(lifeline, O_CLOEXEC), "make a pipe");
    long flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                 (rootfs.shares_network ? 0 : CLONE_NEWNET);
    pid_t template = (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
    require(template, "create namespaces");
    if (template == 0) {
        close_fd(&lifeline[1]);
        become_template(&rootfs, lifeline[0]);
    }
    map_ids(template, host_uid, host_gid);
    require((int)write(lifeline[1], "", 1), "release the template");
    /* The launcher lives as long as its template, and has no more use for these megabytes. */
    rootfs_spec_free(&rootfs);
    buffer_free(&spec);
    (void)malloc_trim(0);
    supervise(template);
    _exit(0);
}
