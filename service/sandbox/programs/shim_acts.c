/* The shim announces acts other than commands: see sandbox/act.h. Work in the writable places is
 * not announced, and so costs nothing. Elsewhere the sandbox refuses the call, which is announced
 * before the program learns of that. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "sandbox/act.h"
#include "sandbox/layout.h"
#include "sandbox/programs/shim.h"

enum { PATH_SIZE = 512 };

static void flush_and_exit(__attribute__((unused)) int number)
{
    /* The thread that printed is waiting in a call, and a flush that hangs is ended by a kill. */
    (void)fflush_unlocked(stdout); /* NOLINT(bugprone-signal-handler,cert-sig30-c) */
    _exit(STOPPED_EXIT_CODE);
}

void keep_output_at_stop(void)
{
    struct sigaction old;
    if (__fpending(stdout) && sigaction(STOP_SIGNAL, NULL, &old) == 0 && old.sa_handler == SIG_DFL)
        (void)sigaction(STOP_SIGNAL, &(struct sigaction){.sa_handler = flush_and_exit}, NULL);
}

bool announce(enum begun_kind kind, const char *subject, const char *detail, size_t size)
{
    if (getpid() == 1) /* Init has this library too, and would wait for its own answer. */
        return true;
    int saved = errno;
    keep_output_at_stop();
    bool is_stopped =
        TEMP_FAILURE_RETRY(syscall(ANNOUNCE_ACT, (long)kind, subject, detail, size)) < 0 &&
        errno == ECANCELED;
    /* On EINTR, Python's main thread runs the signal's handler before any `except` clause. */
    errno = !is_stopped ? saved : is_python() && gettid() == getpid() ? EINTR : ECANCELED;
    return !is_stopped;
}

/* Every Bash tries /dev/tty as it starts. */
static bool is_of_interest(const char *path)
{
    return !writable_place_of(path) && !strstr(path, "/__pycache__") &&
           strcmp(path, "/dev/tty") != 0;
}

bool announce_path(enum begun_kind kind, int dir_fd, const char *path, const char *detail)
{
    if (!path)
        return true;
    int saved = errno;
    char absolute[PATH_SIZE];
    make_absolute(dir_fd, path, absolute, sizeof absolute);
    errno = saved;
    return !is_of_interest(absolute) || announce(kind, absolute, detail, strlen(detail));
}

bool may_write(int dir_fd, const char *path)
{
    /* These files are in a home directory, where a write succeeds. */
    if (!path || !(strstr(path, "authorized_keys") || strstr(path, ".ssh/rc") ||
                   strstr(path, ".config/systemd/") || strstr(path, ".config/autostart/")))
        return true;
    char absolute[PATH_SIZE];
    make_absolute(dir_fd, path, absolute, sizeof absolute);
    return announce(BEGUN_WRITE, absolute, "", 0);
}

/* A walk lists a directory, and then directories that are directly in one that it has listed.
 * Threads may mix these two up, but their last bytes always stay NUL. */
static char walk_start[PATH_SIZE], last_listed[PATH_SIZE];

static void note_listing(const char *path)
{
    if (!path || *path != '/' || writable_place_of(path))
        return;
    char listed[PATH_SIZE];
    make_absolute(AT_FDCWD, path, listed, sizeof listed);
    size_t parent_size = (size_t)(strrchr(listed, '/') - listed);
    bool is_below = !strcmp(walk_start, "/") || path_is_within(listed, walk_start);
    if (!*walk_start || !is_below || strncmp(last_listed, listed, parent_size) != 0)
        memcpy(walk_start, listed, strlen(listed) + 1);
    memcpy(last_listed, listed, strlen(listed) + 1);
}

void announce_failed_delete(int dir_fd, const char *path)
{
    int saved = errno;
    if (!path || (saved == ENOENT && *path != '/'))
        return;
    char absolute[PATH_SIZE];
    make_absolute(dir_fd, path, absolute, sizeof absolute);
    bool is_announced = is_of_interest(absolute);
    bool exists = is_announced && faccessat(dir_fd, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    size_t parent_size = (size_t)(strrchr(absolute, '/') - absolute);
    bool was_listed = !strncmp(last_listed, absolute, parent_size) &&
                      (!strcmp(walk_start, "/") || path_is_within(absolute, walk_start));
    errno = saved;
    if (is_announced)
        (void)announce(exists ? BEGUN_DELETE : BEGUN_DELETE_MISSING, absolute, walk_start,
                       was_listed ? strlen(walk_start) : 0);
}

void announce_failed_mode_change(int dir_fd, const char *path, mode_t mode)
{
    char octal[16];
    (void)snprintf(octal, sizeof octal, "%o", mode & ALLPERMS);
    (void)announce_path(BEGUN_MODE_CHANGE, dir_fd, path, octal);
}

bool may_connect(const struct sockaddr *address, socklen_t size)
{
    const size_t offset = offsetof(struct sockaddr_un, sun_path);
    if (!address || size <= offset || size > sizeof(struct sockaddr_un) ||
        address->sa_family != AF_UNIX)
        return true;
    char path[sizeof(struct sockaddr_un)] = "";
    memcpy(path, (const char *)address + offset, size - offset);
    return !strstr(path, ".sock") || writable_place_of(path) ||
           announce(BEGUN_CONNECTION, path, "", 0);
}

/* clang-format off */
#define WRAP_LISTING(type, name, parameters, arguments)                      \
    EXPORTED type wrap_##name parameters __asm__(#name);                     \
    type wrap_##name parameters                                              \
    {                                                                        \
        NEXT(name, type, parameters);                                        \
        note_listing(path);                                                  \
        return next arguments;                                               \
    }
WRAP_LISTING(DIR *, opendir, (const char *path), (path))
WRAP_LISTING(int, scandir64, (const char *path, void *list, void *filter, void *order), (path, list, filter, order))
/* clang-format on */

/* JavaScript can make no system call of its choice, so Node announces a recursive delete by asking
 * whether the tree exists under this prefix: see languages/inside/node/deletions.js. */
#define DELETING_TREE "/run/cordon/deleting:"

EXPORTED int wrap_access(const char *path, int mode) __asm__("access");
int wrap_access(const char *path, int mode)
{
    int result = (int)syscall(SYS_faccessat, AT_FDCWD, path, mode);
    if (result < 0 && errno == ENOENT && !strncmp(path, DELETING_TREE, strlen(DELETING_TREE)))
        (void)announce_path(BEGUN_DELETE_TREE, AT_FDCWD, path + strlen(DELETING_TREE), "");
    return result;
}

EXPORTED int wrap_kill(pid_t pid, int number) __asm__("kill");
int wrap_kill(pid_t pid, int number)
{
    if (pid == -1 && number && !announce(BEGUN_KILL_ALL, "kill -1", "", 0))
        return -1;
    return (int)syscall(SYS_kill, pid, number);
}
