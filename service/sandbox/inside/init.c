/* This is PID 1 of a sandbox. It forks processes for the server, reports how they end, and
 * reports what they were refused. It is as confined as its programs, but outside their cgroup, so
 * that the out-of-memory killer cannot take it and their exit statuses with it. When it ends, the
 * kernel kills the rest. */
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "sandbox/dns.h"
#include "sandbox/inside/inside.h"
#include "sandbox/layout.h"

enum { MAX_PROCESSES = 128, MAX_DISCARDS = 256, FIRST_CHILD = 2 };

enum slot { SLOT_CONTROL, SLOT_REFUSALS, SLOT_RESOLVER, SLOT_DENIALS, SLOT_CHILDREN, FIXED_SLOTS };

/* After the fixed slots come watch sockets, which have a pid, and pipes to discard, which have 0.
 */
struct loop {
    struct init *init;
    struct pollfd slots[FIXED_SLOTS + MAX_PROCESSES + MAX_DISCARDS];
    pid_t pids[FIXED_SLOTS + MAX_PROCESSES + MAX_DISCARDS];
    bool is_watched[FIXED_SLOTS + MAX_PROCESSES + MAX_DISCARDS];
    size_t count, discards;
    struct acts acts;
    int loadavg; /* It is opened ahead, so that no exit has to wait for that. */
};

/* A denial is dropped if the server is not reading, so that a flood holds up only its own
 * sandbox. Nothing is enforced here: a call that reaches init has been stopped already. */
static void tell_server(const struct init *init, const struct denial *denial)
{
    struct message message = {MESSAGE_DENIAL, .denial = *denial};
    (void)packet_send(init->control, &message, sizeof message, NULL, MSG_DONTWAIT);
}

static void refuse_call(const struct init *init, const struct seccomp_notif *call)
{
    unsigned number = (unsigned)call->data.nr;
    int errnum = number < SYSCALL_NUMBERS ? init->request->filter.refusals[number] : 0;
    if (errnum)
        tell_server(init, &(struct denial){DENIAL_SYSCALL, call->data.nr});
    struct seccomp_notif_resp answer = {.id = call->id, .error = -(errnum ? errnum : ENOSYS)};
    (void)ioctl(init->refusals, SECCOMP_IOCTL_NOTIF_SEND, &answer);
}

static void answer_resolver(struct init *init)
{
    keeper_dismiss(init);
    static char last_ipv4_name[DNS_NAME_SIZE];
    unsigned char packet[512];
    struct sockaddr_in asker;
    socklen_t asker_size = sizeof asker;
    ssize_t size =
        recvfrom(init->resolver, packet, sizeof packet, 0, (struct sockaddr *)&asker, &asker_size);
    struct dns_question question;
    size_t answer_size = size > 0 ? dns_refuse(packet, (size_t)size, &question) : 0;
    if (!answer_size)
        return;

    /* One look-up asks for both kinds of address, and a reverse one is no attempt to connect. */
    bool repeats = question.type == DNS_TYPE_AAAA && !strcmp(question.name, last_ipv4_name);
    if (!repeats && question.type != DNS_TYPE_PTR) {
        struct denial denial = {DENIAL_NETWORK};
        memcpy(denial.target, question.name, sizeof question.name);
        tell_server(init, &denial);
    }
    if (question.type == DNS_TYPE_A)
        memcpy(last_ipv4_name, question.name, sizeof question.name);
    (void)sendto(init->resolver, packet, answer_size, 0, (struct sockaddr *)&asker, asker_size);
}

static void forward_denials(struct init *init)
{
    if (init->tripwire >= 0 && recv(init->denials, NULL, 0, MSG_PEEK) < 0)
        return;
    keeper_dismiss(init);
    enum { MAX_AT_ONCE = 64 };
    struct denial denial;
    for (int i = 0; i < MAX_AT_ONCE; i++) {
        ssize_t size = recv(init->denials, &denial, sizeof denial, 0);
        if (size < 0)
            return;
        if (size == sizeof denial)
            tell_server(init, &denial);
    }
}

static void add_slot(struct loop *loop, int fd, pid_t pid)
{
    loop->slots[loop->count] = (struct pollfd){.fd = fd, .events = POLLIN};
    loop->is_watched[loop->count] = pid && loop->init->request->use == USE_ONE_SHOT;
    loop->pids[loop->count++] = pid;
}

static void remove_slot(struct loop *loop, size_t slot)
{
    close_fd(&loop->slots[slot].fd);
    acts_release(loop->init, &loop->acts, loop->pids[slot]);
    loop->discards -= !loop->pids[slot];
    loop->count--;
    loop->slots[slot] = loop->slots[loop->count];
    loop->pids[slot] = loop->pids[loop->count];
    loop->is_watched[slot] = loop->is_watched[loop->count];
}

/* Returns the command socket in the new process, and -1 in init. */
static int fork_process(struct loop *loop, int *watch, int command_socket)
{
    errno = EAGAIN;
    pid_t pid = loop->count - FIXED_SLOTS - loop->discards < MAX_PROCESSES ? fork() : -1;
    if (pid == 0)
        return process_enter(loop->init, command_socket);
    if (pid > 0) {
        add_slot(loop, take_fd(watch), pid);
        return -1;
    }
    struct message message = {MESSAGE_FAILED};
    (void)snprintf(message.failure, sizeof message.failure, "cannot fork a process: %m");
    (void)message_send(command_socket, &message, NULL);
    return -1;
}

static void return_pipe(struct loop *loop, const struct message *request, int socket)
{
    for (size_t slot = FIXED_SLOTS; slot < loop->count; slot++) {
        struct stat pipe;
        int fd = loop->slots[slot].fd;
        if (loop->pids[slot] || fstat(fd, &pipe) < 0 || pipe.st_ino != request->pipe_inode)
            continue;
        (void)message_send(socket, request, &(struct fds){{fd}, 1});
        remove_slot(loop, slot);
        return;
    }
}

static void listen_for_tools(int reply)
{
    struct sockaddr_un address;
    socklen_t size = abstract_address(TOOLS_SOCKET, &address);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    auto_fds struct fds listener = {{fd}, 1};
    if (fd >= 0 && bind(fd, (const struct sockaddr *)&address, size) == 0 &&
        listen(fd, SOMAXCONN) == 0) {
        (void)message_send(reply, &(struct message){MESSAGE_READY}, &listener);
        return;
    }
    struct message message = {MESSAGE_FAILED};
    (void)snprintf(message.failure, sizeof message.failure, "cannot listen for tool calls: %m");
    (void)message_send(reply, &message, NULL);
}

/* A host without IPv6 gives only the first. */
static void hand_out_sockets(int reply)
{
    static const int families[] = {AF_INET, AF_INET6};
    auto_fds struct fds sockets = {0};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        int fd = socket(families[i], SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (fd < 0)
            break;
        sockets.of[sockets.count++] = fd;
    }
    (void)message_send(reply, &(struct message){MESSAGE_READY}, &sockets);
}

/* Handles one message from the server, and returns what fork_process() does. */
static int serve_server(struct loop *loop)
{
    struct message message;
    struct fds fds = {0};
    if (packet_receive(loop->init->control, &message, sizeof message, &fds, 0) < 0)
        _exit(0);
    *loop->init->is_memory_sound = false;
    if (message.type == MESSAGE_FORK && fds.count == 2) {
        int command_socket = fork_process(loop, &fds.of[0], fds.of[1]);
        if (command_socket >= 0)
            return command_socket;
    } else if (message.type == MESSAGE_LISTEN && fds.count) {
        listen_for_tools(fds.of[0]);
    } else if (message.type == MESSAGE_SOCKETS && fds.count) {
        hand_out_sockets(fds.of[0]);
    } else if (message.type == MESSAGE_DISCARD && fds.count && loop->discards < MAX_DISCARDS) {
        add_slot(loop, take_fd(&fds.of[0]), 0);
        loop->discards++;
    } else if (message.type == MESSAGE_RECLAIM && fds.count) {
        return_pipe(loop, &message, fds.of[0]);
    } else if (message.type == MESSAGE_RESOLVE || message.type == MESSAGE_STOP_RESOLVING) {
        loop->slots[SLOT_RESOLVER].fd = message.type == MESSAGE_RESOLVE ? loop->init->resolver : -1;
    }
    fds_close(&fds);
    return -1;
}

static void serve_watch(struct loop *loop, size_t slot)
{
    struct message message;
    pid_t pid = loop->pids[slot];
    int r = packet_receive(loop->slots[slot].fd, &message, sizeof message, NULL, MSG_DONTWAIT);
    if (r == 0 && message.type == MESSAGE_WATCH) {
        loop->is_watched[slot] = message.is_watched;
        if (!message.is_watched)
            acts_release(loop->init, &loop->acts, pid);
    } else if (r == 0 && message.type == MESSAGE_STOP_ACT) {
        act_stop(loop->init, &loop->acts, &message.act.call, pid, message.act.signal);
    } else if (r == 0) {
        (void)kill(message.signal.to_group ? -pid : pid, message.signal.number);
    } else if (r != -EAGAIN) {
        (void)kill(-pid, SIGKILL);
        remove_slot(loop, slot);
    }
}

static void serve_discard(struct loop *loop, size_t slot)
{
    keeper_dismiss(loop->init);
    char ignored[16384];
    ssize_t got = read(loop->slots[slot].fd, ignored, sizeof ignored);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        remove_slot(loop, slot);
}

static void kill_others(void)
{
    /* Every process here descends from init, so with no child there is none. */
    while (waitpid(-1, NULL, WNOHANG | __WALL) >= 0) {
        (void)kill(-1, SIGKILL);
        (void)waitpid(-1, NULL, __WALL);
    }
}

static int64_t microseconds(struct timeval time)
{
    return (int64_t)time.tv_sec * 1000000 + time.tv_usec;
}

static void report_end(struct loop *loop, size_t slot, int status, const struct rusage *usage)
{
    forward_denials(loop->init);
    struct message message = {MESSAGE_EXITED, .end = {.wait_status = status}};
    message.end.cpu_us = microseconds(usage->ru_utime) + microseconds(usage->ru_stime);
    message.end.peak_rss_bytes = (int64_t)usage->ru_maxrss * 1024;
    (void)message_send(loop->slots[slot].fd, &message, NULL);
    remove_slot(loop, slot);
}

static void reap(struct loop *loop)
{
    struct signalfd_siginfo consumed;
    if (read(loop->slots[SLOT_CHILDREN].fd, &consumed, sizeof consumed) < 0)
        return;
    int status = 0;
    struct rusage usage;
    for (pid_t pid; (pid = wait4(-1, &status, WNOHANG | __WALL, &usage)) > 0;)
        for (size_t slot = FIXED_SLOTS; slot < loop->count; slot++)
            if (loop->pids[slot] == pid) {
                if (loop->init->request->use == USE_ONE_SHOT)
                    kill_others();
                report_end(loop, slot, status, &usage);
            }
}

/* /proc/loadavg ends with the id that this namespace gave out last, to a process or a thread. */
static bool has_always_been_alone(const struct loop *loop, pid_t pid)
{
    char text[128] = "";
    const char *last =
        pread(loop->loadavg, text, sizeof text - 1, 0) > 0 ? strrchr(text, ' ') : NULL;
    return pid == FIRST_CHILD && last && strtol(last, NULL, 10) == FIRST_CHILD;
}

/* See EXIT_AHEAD. The call is left unanswered. With nothing else in the sandbox, no instruction
 * runs in it again, and the cgroup has its final usage. */
static bool accept_exit_ahead(struct loop *loop, const struct seccomp_notif *call)
{
    if (call->data.nr != SYS_exit_group || !loop->init->holds_calls || !loop->init->cgroups.count ||
        loop->init->request->use != USE_ONE_SHOT || loop->count != FIXED_SLOTS + 1 ||
        !has_always_been_alone(loop, (pid_t)call->pid))
        return false;
    report_end(loop, FIXED_SLOTS, W_EXITCODE((int)(call->data.args[0] & 0xff), 0),
               &(struct rusage){0});
    return true;
}

static bool makes_network_socket(const struct seccomp_data *call)
{
    for (size_t i = 0; call->nr == SYS_socket && i < COUNT_OF(network_sockets); i++) {
        const struct socket_kind *kind = &network_sockets[i];
        if (call->args[0] == kind->family && (call->args[1] & SOCKET_TYPE_MASK) == kind->type &&
            call->args[2] == kind->protocol)
            return true;
    }
    return false;
}

static bool makes_ipc_object(const struct init *init, int number)
{
    bool is_system_v = number == SYS_shmget || number == SYS_msgget || number == SYS_semget;
    return number == SYS_mq_open || (is_system_v && init->cgroups.count);
}

/* The filter shows init these calls only so that the keeper is gone before they change one of its
 * namespaces. The arguments that matter are numbers, which the program cannot change meanwhile. */
static bool allow_namespace_call(const struct init *init, const struct seccomp_notif *call)
{
    if (!makes_network_socket(&call->data) && !makes_ipc_object(init, call->data.nr))
        return false;
    struct seccomp_notif_resp answer = {call->id, .flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE};
    (void)ioctl(init->refusals, SECCOMP_IOCTL_NOTIF_SEND, &answer);
    return true;
}

/* An act belongs to the started process that leads its session. That of a process which has left
 * its session, or outlived it, goes to the newest one that is watched. */
static void serve_act(struct loop *loop, const struct seccomp_notif *call)
{
    pid_t session = getsid((pid_t)call->pid);
    size_t owner = 0;
    for (size_t slot = FIXED_SLOTS; slot < loop->count; slot++) {
        if (loop->pids[slot] == session) {
            owner = slot;
            break;
        }
        if (loop->is_watched[slot] && loop->pids[slot] > loop->pids[owner])
            owner = slot;
    }
    if (loop->is_watched[owner])
        act_submit(loop->init, &loop->acts, call, loop->slots[owner].fd, loop->pids[owner]);
    else
        act_pass(loop->init, call);
}

static void serve_call(struct loop *loop)
{
    struct seccomp_notif call = {0};
    if (ioctl(loop->init->refusals, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0 ||
        accept_exit_ahead(loop, &call))
        return;
    if (call.data.nr != SYS_exit_group)
        keeper_dismiss(loop->init);
    if (is_act(&call))
        serve_act(loop, &call);
    else if (!allow_namespace_call(loop->init, &call))
        refuse_call(loop->init, &call);
}

/* A call waits for such news, which may say that its process is now watched. */
static bool has_news_of_watch(const struct loop *loop)
{
    for (size_t slot = FIXED_SLOTS; slot < loop->count; slot++)
        if (loop->pids[slot] && loop->slots[slot].revents)
            return true;
    return false;
}

static void serve_events(struct loop *loop)
{
    /* Denials go first, because the shim makes a refused call to learn that its report was sent
     * on. */
    if (loop->slots[SLOT_DENIALS].revents || loop->slots[SLOT_REFUSALS].revents)
        forward_denials(loop->init);
    if (loop->slots[SLOT_REFUSALS].revents & POLLIN && !has_news_of_watch(loop))
        serve_call(loop);
    if (loop->slots[SLOT_RESOLVER].revents)
        answer_resolver(loop->init);
    /* This goes backwards, since removing a slot moves the last one. */
    for (size_t slot = loop->count; slot-- > FIXED_SLOTS;)
        if (loop->slots[slot].revents)
            (loop->pids[slot] ? serve_watch : serve_discard)(loop, slot);
    if (loop->slots[SLOT_CHILDREN].revents)
        reap(loop);
}

int init_serve(struct init *init)
{
    (void)signal(SIGCHLD, SIG_DFL);
    sigset_t children;
    (void)sigemptyset(&children);
    (void)sigaddset(&children, SIGCHLD);
    int child_events = signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC);
    if (child_events < 0)
        _exit(127);

    struct loop loop = {.init = init, .loadavg = open("/proc/loadavg", O_RDONLY | O_CLOEXEC)};
    const int fixed[FIXED_SLOTS] = {init->control, init->refusals, init->resolver, init->denials,
                                    child_events};
    for (size_t slot = 0; slot < FIXED_SLOTS; slot++)
        add_slot(&loop, fixed[slot], 0);

    for (;;) {
        *init->is_memory_sound = true;
        if (TEMP_FAILURE_RETRY(poll(loop.slots, loop.count, -1)) < 0)
            _exit(127);
        /* The server goes first, since what it said before starting a process applies to its
         * end. */
        if (!loop.slots[SLOT_CONTROL].revents) {
            serve_events(&loop);
            continue;
        }
        int command_socket = serve_server(&loop);
        if (command_socket >= 0)
            return command_socket;
    }
}
