#include "sandbox/launcher.h"

#include <fcntl.h>
#include <grp.h>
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
#include "sandbox/layout.h"
#include "sandbox/protocol.h"
#include "sandbox/root.h"

static void require(int result, const char *step)
{
    if (result < 0)
        report_and_exit(TEMPLATE_FD, step, errno);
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
__attribute__((noreturn)) static void become_template(const struct blueprint *blueprint,
                                                      int lifeline)
{
    char mapped = 0;
    if (read(lifeline, &mapped, 1) != 1)
        _exit(127);
    reset_inherited_state();

    /* Host paths are opened while this is still the service's own user, who may see them. */
    const int *trees = root_open_sources(blueprint);
    require(setresgid(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID), "take the sandbox's group");
    require(setresuid(SANDBOX_UID, SANDBOX_UID, SANDBOX_UID), "take the sandbox's user");
    root_enter(blueprint, trees);
    require(sethostname(SANDBOX_HOSTNAME, strlen(SANDBOX_HOSTNAME)), "set the host name");
    require(chdir(SANDBOX_WORKSPACE), "enter the workspace");

    /* After the change of user, which would clear it. */
    require(prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the template to its launcher");
    if (await_fd(lifeline, POLLIN, now_us()) == 0)
        _exit(127);
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "give up new privileges");

    /* The user is not root in the namespace, so this also drops every capability. */
    execve(blueprint->argv.items[0], blueprint->argv.items, blueprint->env.items);
    int errnum = errno;
    report_and_exit(TEMPLATE_FD, xformat("start %s", blueprint->argv.items[0]), errnum);
}

/* Killing the first process of a PID namespace kills all of it, nested sandboxes included. */
static void outlive(pid_t template)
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
    auto_blueprint struct blueprint blueprint = {0};
    if (reader.broken || !host_uid || !blueprint_decode(reader.rest, &blueprint))
        report_and_exit(TEMPLATE_FD, "read the template's description", EBADMSG);
    if (geteuid() == 0 && getgroups(0, NULL) > 0)
        require(setgroups(0, NULL), "drop root's groups");

    int lifeline[2];
    require(pipe2(lifeline, O_CLOEXEC), "make a pipe");
    long flags = CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS |
                 (blueprint.shares_network ? 0 : CLONE_NEWNET);
    pid_t template = (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
    require(template, "create namespaces");
    if (template == 0) {
        close_fd(&lifeline[1]);
        become_template(&blueprint, lifeline[0]);
    }
    map_ids(template, host_uid, host_gid);
    require((int)write(lifeline[1], "", 1), "release the template");
    outlive(template);
    _exit(0);
}
