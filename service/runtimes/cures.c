#include "runtimes/cures.h"

#include <fcntl.h>

#include "base/cleanup.h"
#include "base/io.h"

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

const char *cure_for_confinement(const char *fault)
{
    if (strstr(fault, "Function not implemented") || strstr(fault, "seccomp"))
        return "Cordon needs Linux 5.14 or later, built with CONFIG_USER_NS and "
               "CONFIG_SECCOMP_FILTER, and no seccomp listener of another sandbox around it.";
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

const char *cure_for_cgroup(void)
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
        return "Start it in a cgroup of its own: `systemd-run --user --scope -p Delegate=yes "
               "./run`, "
               "or as a unit with Delegate=yes.";
    return "Start it in a cgroup of its own: `systemd-run --scope -p Delegate=yes ./run`, or as a "
           "unit with Delegate=yes.";
}

const char *cure_for_cpu_cgroup(void)
{
    return "Delegate the cpu controller too: Delegate=cpu memory pids, for a user's service in a "
           "drop-in for user@.service. The kernel needs CONFIG_CFS_BANDWIDTH.";
}

const char *cure_for_landlock(void)
{
    return "It needs Linux 5.19 or later, with landlock in the kernel's lsm= list.";
}
