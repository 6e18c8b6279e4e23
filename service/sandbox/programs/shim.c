/* This library is loaded into every program of a sandbox, through /etc/ld.so.preload. It reports
 * calls that the sandbox made fail, so that the answer can explain them. It gives C's standard
 * output line buffering on request. Where there is no cgroup, it provides the shared anonymous
 * mappings that the filter refuses. shim_cpus.c shows the sandbox's share of the CPUs, and
 * shim_acts.c announces acts. No isolation depends on the shim, since a program can avoid it. */
#undef _FORTIFY_SOURCE /* It would define some of these functions inline. */

#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <netdb.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/cleanup.h"
#include "sandbox/layout.h"
#include "sandbox/programs/shim.h"
#include "sandbox/protocol.h"

enum { MAX_REPORTS = 10000, WAIT_US = 100, MAX_WAITS = 10000 };

__attribute__((constructor)) static void buffer_by_lines(void)
{
    const char *inode = getenv(LINE_BUFFERED_VARIABLE);
    struct stat output;
    if (inode && fstat(STDOUT_FILENO, &output) == 0 && S_ISFIFO(output.st_mode) &&
        output.st_ino == strtoull(inode, NULL, 10))
        (void)setvbuf(stdout, NULL, _IOLBF, 0);
}

/* This holds where a program has an ASAN_OPTIONS of its own, or none. The variable is for programs
 * that are linked with the sanitizer statically, whose own definition comes before this one. */
EXPORTED const char *asan_default_options(void) __asm__("__asan_default_options");
const char *asan_default_options(void)
{
    return ASAN_DEFAULTS;
}

static void report(const struct denial *denial)
{
    static _Atomic int reports;
    /* Init has this library too, and would wait for its own answer. */
    if (reports > MAX_REPORTS || getpid() == 1)
        return;
    reports++;
    struct sockaddr_un address;
    socklen_t size = abstract_address(DENIAL_SOCKET, &address);
    auto_close int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    (void)syscall(SYS_sendto, fd, denial, sizeof *denial, MSG_NOSIGNAL, &address, size);
    /* Init answers a call that does not exist once it has passed the report on. The end of a
     * session's call, which does not go through init, could otherwise overtake it. */
    (void)syscall(SYS_sendto, fd, "", 0, MSG_NOSIGNAL, &address, size);
    (void)syscall(SYSCALL_NUMBERS);
    /* Where init has no seccomp listener, the sign is that it has read the empty message. */
    int unread = 0;
    for (int i = 0; i < MAX_WAITS && ioctl(fd, SIOCOUTQ, &unread) == 0 && unread; i++)
        (void)usleep(WAIT_US);
}

static void note_address(const struct sockaddr *address)
{
    if (errno != ENETUNREACH && errno != EADDRNOTAVAIL)
        return;
    int saved = errno;
    char host[INET6_ADDRSTRLEN];
    struct denial denial = {DENIAL_NETWORK};
    const struct sockaddr_in *v4 = (const void *)address;
    const struct sockaddr_in6 *v6 = (const void *)address;
    if (address && address->sa_family == AF_INET)
        (void)snprintf(denial.target, sizeof denial.target, "%s:%d",
                       inet_ntop(AF_INET, &v4->sin_addr, host, sizeof host), ntohs(v4->sin_port));
    else if (address && address->sa_family == AF_INET6 && !IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr))
        (void)snprintf(denial.target, sizeof denial.target, "[%s]:%d",
                       inet_ntop(AF_INET6, &v6->sin6_addr, host, sizeof host),
                       ntohs(v6->sin6_port));
    if (*denial.target)
        report(&denial);
    errno = saved;
}

static int connect_by(int (*next)(int, const struct sockaddr *, socklen_t), int fd,
                      const struct sockaddr *to, socklen_t size)
{
    static const struct sockaddr_un path = {AF_UNIX, TOOLS_PATH};
    static const struct sockaddr_un abstract = {AF_UNIX, "\0" TOOLS_SOCKET};
    const size_t offset = offsetof(struct sockaddr_un, sun_path);
    /* Some callers count the NUL that ends a path, and some do not. */
    if (to && size >= offset + strlen(TOOLS_PATH) &&
        !memcmp(to, &path, MIN(size, offset + sizeof TOOLS_PATH)))
        return next(fd, (const struct sockaddr *)&abstract, offset + sizeof TOOLS_SOCKET);
    return may_connect(to, size) ? next(fd, to, size) : -1;
}

/* The service has seen and reported a datagram to an allowed name, which no gateway carries. The
 * kernel tells only a connected socket of that, and any other would wait for an answer. */
static ssize_t check_sent(ssize_t result, int fd, const struct sockaddr *address)
{
    if (result < 0)
        note_address(address);
    if (result < 0 || !address || address->sa_family != AF_INET)
        return result;
    const struct sockaddr_in *v4 = (const void *)address;
    int type = 0;
    if (ntohl(v4->sin_addr.s_addr ^ inet_addr(SANDBOX_HOSTS_RANGE)) >>
            (32 - SANDBOX_HOSTS_RANGE_BITS) ||
        getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) < 0 ||
        type != SOCK_DGRAM)
        return result;
    errno = ENETUNREACH;
    return -1;
}

/* With AI_ADDRCONFIG, libc asks for no IPv4 address unless a device has one. A sandbox gets its
 * device only at the first look-up. */
static const struct addrinfo *always_asking(const struct addrinfo *hints, struct addrinfo *copy)
{
    if (!hints || hints->ai_family != AF_INET)
        return hints;
    *copy = *hints;
    copy->ai_flags &= ~AI_ADDRCONFIG;
    return copy;
}

void make_absolute(int dir_fd, const char *path, char *out, size_t size)
{
    char base[sizeof((struct denial *)0)->target] = "", link[40];
    if (path[0] != '/') {
        (void)snprintf(link, sizeof link,
                       dir_fd == AT_FDCWD ? "/proc/self/cwd" : "/proc/self/fd/%d", dir_fd);
        if (readlink(link, base, sizeof base - 1) < 0)
            base[0] = '\0';
    }
    (void)snprintf(out, size, "%s/%s", base, path);
    path_normalize(out);
}

static bool is_writable(const char *path)
{
    if (writable_place_of(path) || path_is_within(path, "/var/tmp"))
        return true;
    /* A session can also write in whatever it makes at the top of its root. */
    char top[sizeof((struct denial *)0)->target];
    (void)snprintf(top, sizeof top, "%.*s", (int)strcspn(path + 1, "/") + 1, path);
    return access("/", W_OK) == 0 && (access(top, W_OK) == 0 || errno == ENOENT);
}

/* With `creates`, a missing directory counts too: programs often assume one, such as /output. */
static void note_path(int dir_fd, const char *path, bool creates)
{
    int saved = errno;
    if (!path || (saved != EROFS && saved != EACCES && !(creates && saved == ENOENT)))
        return;
    struct denial denial = {DENIAL_FILESYSTEM};
    make_absolute(dir_fd, path, denial.target, sizeof denial.target);
    /* In a writable place, a failure is the program's own doing, unless a link leads out. */
    if (saved == EROFS || !is_writable(denial.target))
        report(&denial);
    errno = saved;
}

static void note_write(int dir_fd, const char *path, bool creates)
{
    note_path(dir_fd, path, creates);
    if (errno != EISDIR && errno != EEXIST && errno != EINTR && errno != ECANCELED)
        (void)announce_path(BEGUN_WRITE, dir_fd, path, "");
}

static void note_delete(int dir_fd, const char *path)
{
    note_path(dir_fd, path, false);
    announce_failed_delete(dir_fd, path);
}

static void note_mode_change(int dir_fd, const char *path, mode_t mode)
{
    note_path(dir_fd, path, false);
    announce_failed_mode_change(dir_fd, path, mode);
}

static bool writes(int flags)
{
    return (flags & O_ACCMODE) != O_RDONLY || flags & O_CREAT;
}

static void note_open(int fd, int dir_fd, const char *path, int flags)
{
    if (fd >= 0)
        narrow_cpu_list(path, fd);
    else if (writes(flags)) /* With O_TMPFILE, the path is a directory that stays as it is. */
        (flags & O_DIRECTORY ? note_path : note_write)(dir_fd, path, flags & O_CREAT);
}

static void note_stream(FILE *stream, const char *path, const char *mode)
{
    if (stream && path)
        narrow_cpu_list(path, fileno(stream));
    else if (!stream && strpbrk(mode, "wa+"))
        note_write(AT_FDCWD, path, mode[0] != 'r');
}

/* The server uses this report only where no cgroup counts refused forks. */
static void note_fork(int errnum)
{
    int saved = errno;
    if (errnum == EAGAIN)
        report(&(struct denial){DENIAL_PROCESSES});
    errno = saved;
}

typedef void *map_function(void *address, size_t size, int protection, int flags, int fd,
                           off_t offset);

static void *map_directly(void *address, size_t size, int protection, int flags, int fd,
                          off_t offset)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return (void *)syscall(SYS_mmap, address, size, (long)protection, (long)flags, (long)fd,
                           offset);
}

/* An allocator may map memory before this library is set up, and dlsym() may itself allocate. */
static map_function *next_mmap = map_directly;

__attribute__((constructor)) static void find_next_mmap(void)
{
    next_mmap = (map_function *)dlsym(RTLD_NEXT, "mmap");
}

int open_mapping_file(void)
{
    return (int)syscall(SYS_openat, AT_FDCWD, SHARED_MAPPINGS, O_TMPFILE | O_RDWR | O_CLOEXEC,
                        0600);
}

static void *map_anonymous(void *address, size_t size, int protection, int flags)
{
    /* With a cgroup there is no such file, and the kernel's own mapping is allowed. */
    auto_close int file = flags & MAP_SHARED ? open_mapping_file() : -1;
    if (file < 0)
        return next_mmap(address, size, protection, flags | MAP_ANONYMOUS, -1, 0);
    if (ftruncate(file, (off_t)size) == 0)
        return next_mmap(address, size, protection, flags & ~MAP_ANONYMOUS, file, 0);
    errno = ENOMEM;
    return MAP_FAILED;
}

EXPORTED map_function wrap_mmap __asm__("mmap");
EXPORTED map_function wrap_mmap64 __asm__("mmap64") __attribute__((alias("mmap")));
void *wrap_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (flags & MAP_SHARED && flags & MAP_ANONYMOUS)
        return map_anonymous(address, size, protection, flags);
    void *mapped = next_mmap(address, size, protection, flags, fd, offset);
    /* Where /dev/full stands in for /dev/zero, mapping it must still give fresh memory. */
    struct stat device;
    if (mapped == MAP_FAILED && errno == ENODEV && fstat(fd, &device) == 0 &&
        device.st_rdev == makedev(1, 7))
        return map_anonymous(address, size, protection, flags);
    return mapped;
}

/* The wrappers have names of their own and take libc's only as symbols, since libc declares these
 * functions in ways that differ between its versions. */
/* clang-format off */
#define WRAP_AROUND(type, name, parameters, call, is_notable, note)          \
    EXPORTED type wrap_##name parameters __asm__(#name);                     \
    type wrap_##name parameters                                              \
    {                                                                        \
        NEXT(name, type, parameters);                                        \
        type result = call;                                                  \
        if (is_notable)                                                      \
            note;                                                            \
        return result;                                                       \
    }
#define WRAP(type, name, parameters, arguments, is_notable, note) \
    WRAP_AROUND(type, name, parameters, next arguments, is_notable, note)
#define WRAP_FOPEN(name) \
    WRAP_AROUND(FILE *, name, (PATH, const char *mode), \
                *mode == 'r' || may_write(AT_FDCWD, path) ? next(path, mode) : NULL, \
                true, note_stream(result, path, mode))
/* The caller of one that starts a process may be stopped before it returns. */
#define WRAP_START(type, name, parameters, arguments, is_notable, note) \
    WRAP_AROUND(type, name, parameters, (keep_output_at_stop(), next arguments), is_notable, note)
#define WRAP_INT(name, parameters, arguments, note) \
    WRAP(int, name, parameters, arguments, result < 0, note)

/* These calls may wait for init, and a signal would then make them fail, which no program expects. */
#define WRAP_RESTARTING(name, parameters, ...)                               \
    EXPORTED int wrap_##name parameters __asm__(#name);                      \
    int wrap_##name parameters                                               \
    {                                                                        \
        NEXT(name, int, parameters);                                         \
        return (int)TEMP_FAILURE_RETRY(next(__VA_ARGS__));                   \
    }

#define LIST(...) __VA_ARGS__
#define WRAP_OPEN(name, parameters, arguments, dir_fd)                       \
    EXPORTED int wrap_##name(LIST parameters, int flags, ...) __asm__(#name); \
    int wrap_##name(LIST parameters, int flags, ...)                         \
    {                                                                        \
        NEXT(name, int, (LIST parameters, int, ...));                        \
        if (writes(flags) && !may_write(dir_fd, path))                       \
            return -1;                                                       \
        va_list rest;                                                        \
        va_start(rest, flags);                                               \
        bool has_mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE; \
        int result = next(LIST arguments, flags, has_mode ? va_arg(rest, mode_t) : 0); \
        va_end(rest);                                                        \
        note_open(result, dir_fd, path, flags);                              \
        return result;                                                       \
    }

#define PATH const char *path
#define CREATED note_path(AT_FDCWD, path, true)
#define CHANGED note_path(AT_FDCWD, path, false)

WRAP_OPEN(open, (PATH), (path), AT_FDCWD)
WRAP_OPEN(open64, (PATH), (path), AT_FDCWD)
WRAP_OPEN(openat, (int at, PATH), (at, path), at)
WRAP_OPEN(openat64, (int at, PATH), (at, path), at)
WRAP_FOPEN(fopen)
WRAP_FOPEN(fopen64)
WRAP(FILE *, freopen, (PATH, const char *mode, FILE *old), (path, mode, old), true, note_stream(result, path, mode))
WRAP(int, __open_2, (PATH, int flags), (path, flags), true, note_open(result, AT_FDCWD, path, flags))
WRAP(int, __open64_2, (PATH, int flags), (path, flags), true, note_open(result, AT_FDCWD, path, flags))
WRAP(int, __openat_2, (int at, PATH, int flags), (at, path, flags), true, note_open(result, at, path, flags))
WRAP(FILE *, freopen64, (PATH, const char *mode, FILE *old), (path, mode, old), true, note_stream(result, path, mode))
WRAP_INT(mkstemp, (PATH), (path), CREATED)
WRAP_INT(mkostemp, (PATH, int flags), (path, flags), CREATED)
WRAP(char *, mkdtemp, (PATH), (path), !result, CREATED)
WRAP_INT(mkfifo, (PATH, mode_t mode), (path, mode), CREATED)
WRAP_INT(creat, (PATH, mode_t mode), (path, mode), note_write(AT_FDCWD, path, true))
WRAP_INT(creat64, (PATH, mode_t mode), (path, mode), note_write(AT_FDCWD, path, true))
WRAP_INT(mkdir, (PATH, mode_t mode), (path, mode), CREATED)
WRAP_INT(mkdirat, (int at, PATH, mode_t mode), (at, path, mode), note_path(at, path, true))
WRAP_INT(symlink, (const char *target, PATH), (target, path), CREATED)
WRAP_INT(symlinkat, (const char *target, int at, PATH), (target, at, path), note_path(at, path, true))
WRAP_INT(link, (const char *old, PATH), (old, path), CHANGED)
WRAP_INT(rename, (const char *old, PATH), (old, path), (CHANGED, announce_path(BEGUN_DELETE_TREE, AT_FDCWD, old, "")))
WRAP_INT(renameat, (int from, const char *old, int at, PATH), (from, old, at, path), note_path(at, path, false))
WRAP_INT(renameat2, (int from, const char *old, int at, PATH, unsigned flags), (from, old, at, path, flags), note_path(at, path, false))
WRAP_INT(linkat, (int from, const char *old, int at, PATH, int flags), (from, old, at, path, flags), note_path(at, path, false))
WRAP_INT(unlink, (PATH), (path), note_delete(AT_FDCWD, path))
WRAP_INT(unlinkat, (int at, PATH, int flags), (at, path, flags), note_delete(at, path))
WRAP_INT(rmdir, (PATH), (path), CHANGED)
WRAP_INT(remove, (PATH), (path), note_delete(AT_FDCWD, path))
WRAP_INT(chmod, (PATH, mode_t mode), (path, mode), note_mode_change(AT_FDCWD, path, mode))
WRAP_INT(fchmodat, (int at, PATH, mode_t mode, int flags), (at, path, mode, flags), note_mode_change(at, path, mode))
WRAP_INT(truncate, (PATH, off_t size), (path, size), note_write(AT_FDCWD, path, false))
WRAP_INT(truncate64, (PATH, off_t size), (path, size), note_write(AT_FDCWD, path, false))

WRAP_RESTARTING(fexecve, (int fd, void *argv, void *env), fd, argv, env)
WRAP_RESTARTING(socket, (int family, int type, int protocol), family, type, protocol)
WRAP_RESTARTING(shmget, (key_t key, size_t size, int flags), key, size, flags)
WRAP_RESTARTING(msgget, (key_t key, int flags), key, flags)
WRAP_RESTARTING(semget, (key_t key, int count, int flags), key, count, flags)
WRAP_RESTARTING(mq_open, (PATH, int flags, mode_t mode, void *attributes), path, flags, mode, attributes)

WRAP_AROUND(int, connect, (int fd, const struct sockaddr *to, socklen_t size),
            connect_by(next, fd, to, size), result < 0, note_address(to))
WRAP(ssize_t, sendto, (int fd, const void *data, size_t length, int flags, const struct sockaddr *to, socklen_t size),
     (fd, data, length, flags, to, size), true, result = check_sent(result, fd, to))
WRAP(ssize_t, sendmsg, (int fd, const struct msghdr *message, int flags), (fd, message, flags),
     result >= 0 || errno == ENETUNREACH, result = check_sent(result, fd, message->msg_name))
WRAP_INT(getaddrinfo, (const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **ret),
         (name, service, always_asking(hints, &(struct addrinfo){0}), ret), (void)0)

WRAP_START(int, fork, (void), (), result < 0, note_fork(errno))
WRAP_START(int, system, (PATH), (path), result == -1, note_fork(errno))
WRAP_START(FILE *, popen, (PATH, const char *mode), (path, mode), !result, note_fork(errno))
#define WRAP_SPAWN(name) \
    WRAP_START(int, name, (void *pid, PATH, void *actions, void *attributes, void *argv, void *env), \
         (pid, path, actions, attributes, argv, env), result, note_fork(result))
WRAP_SPAWN(posix_spawn)
WRAP_SPAWN(posix_spawnp)
WRAP(int, pthread_create, (void *thread, const void *attributes, void *(*run)(void *), void *argument),
     (thread, attributes, run, argument), result, note_fork(result))
/* clang-format on */
