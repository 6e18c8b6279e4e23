/* This program runs in a real sandbox when the service starts, with one process allowed, and
 * tries each protection. It prints those that do not hold. */
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "sandbox/layout.h"

static bool is_alone(void)
{
    return getpid() == 2 && access("/proc/3", F_OK) < 0;
}

static const char *host_network; /* This is the inode number of the server's network namespace. */

static bool has_no_network(void)
{
    struct stat own;
    return stat("/proc/self/ns/net", &own) == 0 && own.st_ino != strtoull(host_network, NULL, 10);
}

static bool cannot_write(void)
{
    return mkdir("/etc/cordon-probe", 0) < 0 && errno == EROFS && access("/usr", W_OK) < 0;
}

static bool has_no_privilege(void)
{
    return getuid() == SANDBOX_UID && prctl(PR_CAPBSET_READ, 0, 0, 0, 0) == 0 &&
           prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
}

static bool is_filtered(void)
{
    /* Without the filter, this does nothing and succeeds. */
    return unshare(0) < 0 && errno == EPERM;
}

static bool cannot_fork(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    return child < 0 && errno == EAGAIN;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    host_network = argv[1];

    static const struct {
        const char *name;
        bool (*holds)(void);
    } protections[] = {
        {"the PID namespace", is_alone},        {"the network namespace", has_no_network},
        {"the read-only mounts", cannot_write}, {"the loss of privileges", has_no_privilege},
        {"the seccomp filter", is_filtered},    {"the process limit", cannot_fork},
    };
    int faults = 0;
    for (size_t i = 0; i < COUNT_OF(protections); i++)
        if (!protections[i].holds())
            printf("%s%s", faults++ ? ", " : "", protections[i].name);
    return faults > 0;
}
