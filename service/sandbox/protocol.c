#include "sandbox/protocol.h"

#include <linux/seccomp.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "base/io.h"

union fd_space {
    char bytes[CMSG_SPACE(sizeof(int) * MESSAGE_MAX_FDS)];
    struct cmsghdr alignment;
};

void fds_close(struct fds *fds)
{
    while (fds->count)
        close_fd(&fds->of[--fds->count]);
}

int packet_pair(int *ret_ours, int *ret_theirs)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) < 0)
        return -errno;
    *ret_ours = pair[0];
    *ret_theirs = pair[1];
    return 0;
}

int packet_send(int socket, const void *data, size_t size, const struct fds *fds, int flags)
{
    union fd_space space = {0};
    struct iovec content = {(void *)data, size};
    struct msghdr packet = {.msg_iov = &content, .msg_iovlen = 1};
    if (fds && fds->count) {
        size_t fd_bytes = sizeof(int) * fds->count;
        packet.msg_control = space.bytes;
        packet.msg_controllen = CMSG_SPACE(fd_bytes);
        space.alignment = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fd_bytes), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(space.bytes + CMSG_LEN(0), fds->of, fd_bytes);
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &packet, flags | MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

int packet_receive(int socket, void *data, size_t size, struct fds *fds, int flags)
{
    union fd_space space = {0};
    struct iovec content = {data, size};
    struct msghdr packet = {.msg_iov = &content, .msg_iovlen = 1};
    if (fds) {
        packet.msg_control = space.bytes;
        packet.msg_controllen = sizeof space.bytes;
    }
    ssize_t got = 0;
    /* ECONNRESET says that the peer left something unread; what it sent is still to come. */
    do
        got = recvmsg(socket, &packet, flags | MSG_CMSG_CLOEXEC);
    while (got < 0 && (errno == EINTR || errno == ECONNRESET));
    if (got <= 0)
        return got ? -errno : -EPIPE;

    if (fds && packet.msg_controllen && space.alignment.cmsg_type == SCM_RIGHTS) {
        fds->count = (space.alignment.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds->of, space.bytes + CMSG_LEN(0), fds->count * sizeof(int));
    }
    if (packet.msg_flags & MSG_CTRUNC)
        return -EMFILE;
    return (size_t)got != size || packet.msg_flags & MSG_TRUNC ? -EBADMSG : 0;
}

int message_send(int socket, const struct message *message, const struct fds *fds)
{
    return packet_send(socket, message, sizeof *message, fds, 0);
}

struct message message_of_readiness(void)
{
    struct rusage usage = {0};
    (void)getrusage(RUSAGE_SELF, &usage);
    return (struct message){MESSAGE_READY, .ready = {getpid(), (int64_t)usage.ru_maxrss * 1024}};
}

int message_await_ready(int socket, const char *who, int64_t deadline, struct readiness *ret,
                        struct fds *fds, struct error *err)
{
    struct message message = {0};
    int r = await_fd(socket, POLLIN, deadline);
    if (r >= 0)
        r = packet_receive(socket, &message, sizeof message, fds, MSG_DONTWAIT);
    if (r == -EPIPE)
        return fail(err, EPIPE, "%s ended before it was ready", who);
    if (r < 0)
        return fail(err, -r, "%s did not become ready: %m", who);
    if (message.type != MESSAGE_READY)
        return fail(err, EPROTO, "%.*s", (int)sizeof message.failure, message.failure);
    if (ret)
        *ret = message.ready;
    return 0;
}

void report_and_exit(int socket, const char *step, int errnum)
{
    struct message message = {.type = MESSAGE_FAILED};
    (void)snprintf(message.failure, sizeof message.failure, "cannot %s: %s", step,
                   strerror(errnum));
    (void)message_send(socket, &message, NULL);
    _exit(127);
}

socklen_t abstract_address(const char *name, struct sockaddr_un *ret)
{
    *ret = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(ret->sun_path + 1, name, strlen(name));
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(name));
}

bool held_call_waits(int listener, const struct held_call *call)
{
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &call->id) == 0;
}

void held_call_answer(int listener, const struct held_call *call, int errnum)
{
    struct seccomp_notif_resp answer = {
        .id = call->id,
        .error = -errnum,
        .flags = call->is_exec && !errnum ? SECCOMP_USER_NOTIF_FLAG_CONTINUE : 0,
    };
    (void)TEMP_FAILURE_RETRY(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer));
}
