/* Runs in a real sandbox at start, with one process allowed, and tries each protection. It prints
 * those that do not hold. */
#include <fcntl.h>
#include <net/if.h>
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

static bool has_no_network(void)
{
    /* A few kernels put idle tunnel devices in every namespace; none has a route. */
    char routes[1024] = "";
    auto_close int table = open("/proc/net/route", O_RDONLY | O_CLOEXEC);
    return read(table, routes, sizeof routes - 1) > 0 && strchr(routes, '\n')[1] == '\0' &&
           if_nametoindex("lo");
}

static bool cannot_write(void)
{
    return mkdir("/cordon-probe", 0) < 0 && errno == EROFS && access("/usr", W_OK) < 0;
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

int main(void)
{
    static const struct {
        const char *name;
        bool (*holds)(void);
    } protections[] = {
        {"the PID namespace", is_alone},      {"the network namespace", has_no_network},
        {"the read-only root", cannot_write}, {"the loss of privileges", has_no_privilege},
        {"the seccomp filter", is_filtered},  {"the process limit", cannot_fork},
    };
    int faults = 0;
    for (size_t i = 0; i < COUNT_OF(protections); i++)
        if (!protections[i].holds())
            printf("%s%s", faults++ ? ", " : "", protections[i].name);
    return faults > 0;
}
