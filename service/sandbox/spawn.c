#include "sandbox/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>

#include "base/cleanup.h"
#include "sandbox/protocol.h"

int spawn_self(const char *command, const int *fds, int count, pid_t *ret)
{
    auto_fds struct fds lifted = {0};
    posix_spawn_file_actions_t actions;
    (void)posix_spawn_file_actions_init(&actions);
    int errnum = 0;
    for (int i = 0; i < count && !errnum; i++) {
        /* Each is copied above the targets, so that no dup2() overwrites a later source. */
        int fd = lifted.of[lifted.count++] = fcntl(fds[i], F_DUPFD_CLOEXEC, count);
        errnum = fd < 0 ? errno : posix_spawn_file_actions_adddup2(&actions, fd, i);
    }

    sigset_t all, none;
    (void)sigfillset(&all);
    (void)sigemptyset(&none);
    posix_spawnattr_t attributes;
    (void)posix_spawnattr_init(&attributes);
    (void)posix_spawnattr_setsigdefault(&attributes, &all);
    (void)posix_spawnattr_setsigmask(&attributes, &none);
    /* It gets its own session, so that Ctrl-C drains the server and does not kill running
     * jobs. */
    (void)posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK |
                                                    POSIX_SPAWN_SETSID);
    char *argv[] = {"cordon", (char *)command, NULL}, *no_variables[] = {NULL};
    if (!errnum)
        errnum = posix_spawn(ret, "/proc/self/exe", &actions, &attributes, argv, no_variables);
    (void)posix_spawnattr_destroy(&attributes);
    (void)posix_spawn_file_actions_destroy(&actions);
    return -errnum;
}
