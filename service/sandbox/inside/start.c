/* This is the life of a process from its fork until it runs its command. */
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/limits.h"
#include "base/wire.h"
#include "sandbox/act.h"
#include "sandbox/inside/inside.h"

enum { EXTRA_FD = 3 };

static void require(int command_socket, int result, const char *step)
{
    if (result < 0)
        report_and_exit(command_socket, step, errno);
}

int process_enter(const struct init *init, int command_socket)
{
    for (size_t i = 0; i < init->cgroups.count; i++)
        require(command_socket, (int)write(init->cgroups.of[i], "0", 1), "join the cgroup");
    /* The command socket moves clear of descriptors that the command or the template's libraries
     * expect to own. */
    int moved = fcntl(command_socket, F_DUPFD_CLOEXEC, 48);
    require(command_socket, moved, "move the command socket");
    require(moved, close_others(&(struct fds){{moved}, 1}), "close init's descriptors");
    require(moved, setsid(), "start a session");
    return moved;
}

/* A value of 0 leaves the limit as it is. The program can raise one that is not hard. */
static int set_rlimit(int resource, int64_t value, bool is_hard)
{
    struct rlimit limit;
    if (!value)
        return 0;
    if (getrlimit(resource, &limit) < 0)
        return -1;
    limit.rlim_cur = MIN((rlim_t)value, limit.rlim_max);
    if (is_hard)
        limit.rlim_max = limit.rlim_cur;
    return setrlimit(resource, &limit);
}

/* The C library sizes the stacks of threads by the limit that it found at exec. */
static void renew_thread_stack_size(void)
{
    struct rlimit stack;
    pthread_attr_t defaults;
    if (getrlimit(RLIMIT_STACK, &stack) < 0 || pthread_getattr_default_np(&defaults) != 0)
        return;
    (void)pthread_attr_setstacksize(&defaults, stack.rlim_cur);
    (void)pthread_setattr_default_np(&defaults);
    (void)pthread_attr_destroy(&defaults);
}

/* Returns the executable's descriptor, or -1. All the others are closed. */
static int install_descriptors(int command_socket, const struct message *message, struct fds *fds)
{
    size_t optional = (size_t)message->start.has_extra + message->start.has_executable;
    if (message->type != MESSAGE_START || fds->count != START_OPTIONAL + optional)
        report_and_exit(command_socket, "understand the command", EBADMSG);
    for (int stream = 0; stream < 3; stream++)
        require(command_socket, dup2(fds->of[START_STDIN + stream], stream), "set up the streams");
    if (message->start.has_terminal)
        require(command_socket, ioctl(STDIN_FILENO, TIOCSCTTY, 0), "take the terminal");
    int executable = message->start.has_executable ? take_fd(&fds->of[fds->count - 1]) : -1;
    auto_close int extra = message->start.has_extra ? take_fd(&fds->of[START_OPTIONAL]) : -1;
    fds_close(fds);
    if (extra >= 0)
        require(command_socket, dup2(extra, EXTRA_FD), "set up descriptor 3");
    return executable;
}

static void exec_unwatched(int dir_fd, const char *path, char **argv)
{
    (void)syscall(SYS_execveat, (long)dir_fd, path, argv, environ, *path ? 0L : AT_EMPTY_PATH,
                  EXEC_UNWATCHED);
    if (errno == ENOEXEC && *path) /* The C library has a shell run a script without "#!". */
        (void)execvp(path, argv);
}

/* Does as execvp(), which cannot pass EXEC_UNWATCHED. */
static void exec_on_path(char **argv)
{
    if (strchr(argv[0], '/')) {
        exec_unwatched(AT_FDCWD, argv[0], argv);
        return;
    }
    const char *search = getenv("PATH");
    auto_free char *directories = xstrdup(search ? search : "/bin:/usr/bin");
    int errnum = ENOENT;
    for (char *rest = directories, *directory; (directory = strsep(&rest, ":"));) {
        auto_free char *path = xformat("%s/%s", *directory ? directory : ".", argv[0]);
        exec_unwatched(AT_FDCWD, path, argv);
        if (errno != ENOENT && errno != ENOTDIR)
            errnum = errno;
    }
    errno = errnum;
}

__attribute__((noreturn)) static void execute(int command_socket, const struct start *start,
                                              int executable)
{
    /* An interpreter ignores these, and that would outlast the exec. */
    (void)signal(SIGPIPE, SIG_DFL);
    (void)signal(SIGXFSZ, SIG_DFL);
    static char *no_variables[] = {NULL};
    environ = start->env.count ? start->env.items : no_variables;
    if (executable >= 0)
        exec_unwatched(executable, "", start->argv.items);
    else
        exec_on_path(start->argv.items);
    int errnum = errno;
    report_and_exit(command_socket, xformat("start %s", start->argv.items[0]), errnum);
}

bool start_is_urgent(int command_socket)
{
    struct message hurry;
    return packet_receive(command_socket, &hurry, sizeof hurry, NULL, MSG_DONTWAIT) == 0;
}

struct start start_await(int command_socket)
{
    struct message message = message_of_readiness();
    struct fds fds = {0};
    /* This consumes a HURRY, so that the next message is the command. */
    (void)start_is_urgent(command_socket);
    if (message_send(command_socket, &message, NULL) < 0 ||
        packet_receive(command_socket, &message, sizeof message, &fds, 0) < 0 || !fds.count)
        _exit(0);
    auto_buffer struct buffer text = {0};
    require(command_socket, read_all(fds.of[START_COMMAND], 64 * MIB, &text), "read the command");
    int executable = install_descriptors(command_socket, &message, &fds);

    /* sandbox/process.c wrote these fields. */
    struct wire_reader reader = {buffer_bytes(&text)};
    struct start start = {0};
    wire_read_strings(&reader, &start.argv);
    wire_read_strings(&reader, &start.env);
    require(command_socket, chdir(wire_read_text(&reader)), "enter the working directory");
    bool in_interpreter = wire_read_integer(&reader);
    int64_t stack_bytes = wire_read_integer(&reader), processes = wire_read_integer(&reader);
    require(command_socket, set_rlimit(RLIMIT_STACK, stack_bytes, false), "size the stack");
    require(command_socket, set_rlimit(RLIMIT_NPROC, processes, true), "limit the processes");
    if (reader.broken || !start.argv.count)
        report_and_exit(command_socket, "understand the command", EBADMSG);

    sigset_t none;
    (void)sigemptyset(&none);
    (void)sigprocmask(SIG_SETMASK, &none, NULL);
    if (!in_interpreter)
        execute(command_socket, &start, executable);
    close_fd(&command_socket);
    if (stack_bytes)
        renew_thread_stack_size();
    /* An exec would do this too. Without it, /dev/stdin cannot be opened. */
    (void)prctl(PR_SET_DUMPABLE, 1, 0, 0, 0);
    return start;
}

void exit_ahead(int code)
{
    (void)syscall(SYS_exit_group, code, EXIT_AHEAD);
    /* Init declined. The second argument must be cleared, and libc would leave it as it is. */
    for (;;)
        (void)syscall(SYS_exit_group, code, 0);
}
