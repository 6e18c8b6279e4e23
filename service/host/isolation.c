#include "host/isolation.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/json.h"
#include "exec/execute.h"
#include "host/system_root.h"
#include "sandbox/filter.h"

struct isolation isolation;

static bool setting_is(const char *path, const char *value)
{
    auto_buffer struct buffer text = {0};
    return read_file_at(AT_FDCWD, path, 64, &text) >= 0 && !strcmp(text.data, value);
}

static bool in_kubernetes(void)
{
    return getenv("KUBERNETES_SERVICE_HOST") != NULL;
}

static bool in_container(void)
{
    return access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0;
}

const char *remedy_for_confinement(const char *fault)
{
    if (strstr(fault, "Function not implemented") || strstr(fault, "seccomp"))
        return "Cordon needs Linux 5.14 or later, built with CONFIG_USER_NS and "
               "CONFIG_SECCOMP_FILTER.";
    if (setting_is("/proc/sys/user/max_user_namespaces", "0\n"))
        return "User namespaces are turned off. As root: sysctl -w user.max_user_namespaces=65536";
    if (geteuid() && setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return "User namespaces are for root alone. As root: sysctl -w "
               "kernel.unprivileged_userns_clone=1";
    if (geteuid() && setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"))
        return "AppArmor restricts user namespaces, as it does on Ubuntu 24.04. Allow them for "
               "this "
               "binary: put its path in deploy/apparmor/cordon, copy that to /etc/apparmor.d/, and "
               "run `sudo apparmor_parser -r /etc/apparmor.d/cordon`. Or allow them for all: `sudo "
               "sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`.";
    if (!geteuid() && strstr(fault, "_map"))
        return "Sandboxes never run as root, and this user namespace lacks the id meant for them. "
               "Name one that it has with --sandbox-uid, or start the service as an ordinary user.";
    if (in_kubernetes())
        return "In Kubernetes, the pod needs hostUsers: false, and the container procMount: "
               "Unmasked "
               "and Unconfined seccomp and AppArmor profiles, as in deploy/kubernetes/.";
    if (in_container())
        return "In Docker or Podman, start the container with --security-opt seccomp=unconfined "
               "--security-opt apparmor=unconfined --security-opt systempaths=unconfined, as "
               "deploy/compose.yaml does. It needs no --privileged.";
    return "The service must be allowed to create user namespaces and to mount a /proc in them. "
           "Under "
           "systemd, leave out RestrictNamespaces, ProtectKernelTunables, ProtectKernelLogs, "
           "ProtectHostname and SystemCallFilter=@system-service. It cannot work in a chroot.";
}

const char *remedy_for_cgroup(void)
{
    if (in_kubernetes())
        return "Kubernetes mounts cgroups read-only unless the runtime is set to give writable "
               "ones "
               "(containerd: cgroup_writable). The container's own limits still bind all runs "
               "together.";
    if (in_container())
        return "In Docker 28 or later, add --security-opt writable-cgroups=true, and make the "
               "service the container's only process.";
    if (geteuid())
        return "Start it in a cgroup of its own: with `systemd-run --user --scope -p "
               "Delegate=yes`, "
               "as ./run does where it can, or as a unit with Delegate=yes.";
    return "Start it in a cgroup of its own: with `systemd-run --scope -p Delegate=yes`, as ./run "
           "does where it can, or as a unit with Delegate=yes.";
}

const char *remedy_for_cpu_cgroup(void)
{
    return "Delegate the cpu controller too: Delegate=cpu memory pids, for a user's service in a "
           "drop-in for user@.service. The kernel needs CONFIG_CFS_BANDWIDTH.";
}

const char *remedy_for_landlock(void)
{
    return "It needs Linux 5.19 or later, with landlock in the kernel's lsm= list.";
}

const char *remedy_for_listener(void)
{
    return "The service was started under another seccomp listener. In WSL 2, that is the one of "
           "networkingMode=mirrored.";
}

static int run_probe(struct template *template, struct error *err)
{
    struct stat network;
    if (stat("/proc/self/ns/net", &network) < 0)
        return fail(err, errno, "cannot read /proc/self/ns/net: %m");
    struct limits limits = limits_default();
    limits.of[LIMIT_PROCESSES] = 1;
    struct ready_sandbox ready = {0};
    int r = ready_sandbox_create(template, USE_ONE_SHOT, &limits, PACE_URGENT, &ready, err);
    if (r < 0)
        return r;
    auto_command struct command_line command = COMMAND_INIT;
    strings_add(&command.argv, RUNTIME_DIRECTORY "/cordon-probe");
    strings_add_owned(&command.argv, xformat("%ju", (uintmax_t)network.st_ino));
    struct outcome outcome;
    outcome_init(&outcome);
    execute(&ready, &command, &(struct execution){.limits = &limits}, &outcome);
    ready_sandbox_destroy(&ready);

    if (outcome.output[STREAM_STDOUT].size)
        r = fail(err, EPERM, "a test showed no effect of %s", outcome.output[STREAM_STDOUT].data);
    else if (outcome.status != STATUS_SUCCEEDED)
        r = fail(err, EPERM, "a test program did not run: %s %.300s",
                 buffer_bytes(&outcome.error.message).data,
                 buffer_bytes(&outcome.output[STREAM_STDERR]).data);
    outcome_free(&outcome);
    return r;
}

static int probe_with_best_cgroup(struct template *template, struct error *err)
{
    if (cgroup_home_open(&isolation.cgroup_fault) >= 0) {
        if (run_probe(template, &isolation.cgroup_fault) >= 0)
            return 0;
        cgroup_home_close(); /* A host may let a cgroup be made, and still not let it be joined. */
    }
    return run_probe(template, err);
}

int isolation_establish(struct error *err)
{
    auto_rootfs_spec struct rootfs_spec rootfs = {0};
    system_root_describe(&rootfs);
    struct template *template = NULL;
    int r = template_start(&rootfs, -1, &template, err);
    if (r >= 0)
        r = probe_with_best_cgroup(template, err);
    template_release(template);

    isolation.confines = r >= 0;
    isolation.reports_calls = filter_can_have_listener();
    isolation.landlock_abi = landlock_abi();
    isolation.cgroup = cgroup_home.version;
    isolation.limits_cpu = cgroup_home.limits_cpu;
    if (r >= 0)
        return 0;
    return fail(err, -r, "this host cannot confine programs (%s). %s", err->message,
                remedy_for_confinement(err->message));
}

void isolation_release(void)
{
    cgroup_home_close();
}

void isolation_warn_of_limits(const struct limits *limits, struct outcome *outcome)
{
    struct limit_range share = limit_range(LIMIT_CPU_PERCENT);
    int64_t asked = limits->of[LIMIT_CPU_PERCENT];
    if (!isolation.limits_cpu && asked != share.default_value && asked < share.max)
        outcome_warn(outcome, "limit_not_enforced",
                     "limits.cpu_percent had no effect: the host gives the service no CPU cgroup. "
                     "limits.cpu_ms and limits.timeout_ms still hold.");
}
