#include "exec/denials.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "sandbox/filter.h"

/* Each kind has its own bound, so that a flood of paths cannot hide a refused host. */
enum { MAX_OF_A_KIND = 16 };

static const struct {
    const char *name, *hint;
} kinds[] = {
    [DENIAL_NETWORK] = {"network",
                        "The sandbox has no network, and only the operator can allow hosts "
                        "(--allow-host) or pip and npm (--allow-packages). Fetch the data first "
                        "and send it in `files` or `stdin`; install packages with PUT "
                        "/environments/{name}. Servers that the program starts on localhost work."},
    [DENIAL_FILESYSTEM] = {"filesystem",
                           "Only /workspace, /tmp, /home/user, /mnt, /app, /data and /dev/shm can "
                           "be written, and in a session also new paths at the top of /. Use a "
                           "relative path: files written under /workspace come back in `files`."},
    [DENIAL_SYSCALL] = {"syscall",
                        "The sandbox always refuses this system call, so trying again "
                        "will not help. It changes the host, which needs privileges that "
                        "no program has here; do without it."},
    [DENIAL_PROCESSES] = {"processes",
                          "Threads count as processes. Use a smaller pool, or wait for "
                          "finished children. Raise limits.processes to allow more."},
};

/* Each name has a space on both sides, so that it can be searched for whole. */
static const struct {
    const char *names, *hint;
} syscall_hints[] = {
    {" socket socketpair ", "Only TCP and UDP on localhost, and Unix sockets, can be opened. There "
                            "is no network to reach by another kind."},
    {" clone unshare setns chroot pivot_root ",
     "The program is already in a sandbox, and cannot make or enter another. Run the code or the "
     "command directly, with any sandbox or container option turned off."},
    {" mount umount2 open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr ",
     "Nothing can be mounted. Use directories under /workspace or /tmp, which are in memory."},
    {" ptrace process_vm_readv process_vm_writev pidfd_getfd kcmp perf_event_open bpf ",
     "Debuggers, tracers and kernel profilers cannot work here. Print or log instead, or use the "
     "language's own tools, such as cProfile or faulthandler."},
    {" memfd_create shmget ", "This host cannot count such memory against a limit. Use a file "
                              "under /dev/shm, which is in memory too."},
    {" msgget semget ",
     "This host cannot count System V queues and semaphores against a limit. Use "
     "a pipe, a socket or a POSIX semaphore (sem_open)."},
    {" mmap ", "This host cannot count a shared anonymous mapping that is made without the C "
               "library, or huge pages. Map a file under /dev/shm, which is in memory too."},
    {" fcntl ", "A pipe cannot be resized on this host. It works at its usual size."},
    {" io_uring_enter io_uring_register ",
     "io_uring is not available. Use ordinary reads and writes, with epoll or threads."},
};

/* Runtimes try these by themselves and get along without, so reporting them would mislead. */
static bool is_probing(const struct denial *denial)
{
    static const char *const paths[] = {"/__pycache__", "/fontconfig", "/.uuid", "/libuuid",
                                        "/self/coredump_filter"};
    struct bytes target = bytes_of(denial->target);
    if (denial->kind == DENIAL_NETWORK)
        return bytes_end_with(target, ".localhost") || bytes_equal(target, bytes_of("localhost"));
    for (size_t i = 0; denial->kind == DENIAL_FILESYSTEM && i < COUNT_OF(paths); i++)
        if (bytes_contain(target, paths[i]))
            return true;
    return false;
}

static char *target_of(const struct denial *denial, const struct limits *limits)
{
    if (denial->kind == DENIAL_SYSCALL)
        return syscall_name(denial->syscall);
    if (denial->kind == DENIAL_PROCESSES)
        return xformat("limits.processes=%" PRId64, limits->of[LIMIT_PROCESSES]);
    return *denial->target ? xstrdup(denial->target) : NULL;
}

static const char *hint_for(int kind, const char *target)
{
    auto_free char *spaced = xformat(" %s ", target);
    for (size_t i = 0; kind == DENIAL_SYSCALL && i < COUNT_OF(syscall_hints); i++)
        if (strstr(syscall_hints[i].names, spaced))
            return syscall_hints[i].hint;
    return kinds[kind].hint;
}

struct counted_denial *denials_add(struct denials *denials, const struct denial *denial,
                                   int64_t count, const struct limits *limits)
{
    if (denial->kind < 0 || (size_t)denial->kind >= COUNT_OF(kinds) || is_probing(denial))
        return NULL;
    auto_free char *name = target_of(denial, limits);
    if (!name)
        return NULL;
    auto_buffer struct buffer target = {0};
    utf8_repair(&target, bytes_of(name));
    const char *kind = kinds[denial->kind].name;
    size_t of_this_kind = 0;
    for (size_t i = 0; i < denials->count; i++) {
        struct counted_denial *known = &denials->items[i];
        if (strcmp(known->kind, kind) != 0)
            continue;
        if (!strcmp(known->target, target.data)) {
            known->count += count;
            return NULL;
        }
        of_this_kind++;
    }
    if (of_this_kind >= MAX_OF_A_KIND)
        return NULL;
    denials_append(denials, (struct counted_denial){kind, (char *)hint_for(denial->kind, name),
                                                    target.data, count});
    return &denials->items[denials->count - 1];
}
