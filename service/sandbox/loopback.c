#include "sandbox/loopback.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"

/* No sandbox is charged for our side's buffers, and the kernel would let each grow to megabytes. */
enum { SOCKET_BUFFER_BYTES = 128 << 10, CONNECT_TIMEOUT_MS = 20000 };

static int refuse_gone(struct error *err)
{
    return refuse(err, ERROR_CONFLICT, "The session's sandbox does not answer.");
}

int loopback_ask(struct sandbox *sandbox, struct error *err)
{
    /* Where the network is shared, the loopback is the host's own. */
    if (sandbox_resolver_fd(sandbox) < 0)
        return fail(err, ENOTSUP, "the sandbox has no loopback of its own");
    auto_close int ours = -1;
    auto_fds struct fds theirs = {.count = 1, .of = {-1}};
    struct message message = {MESSAGE_SOCKETS};
    int r = packet_pair(&ours, &theirs.of[0]);
    if (r < 0)
        return fail(err, -r, "cannot ask the sandbox for a socket: %m");
    r = packet_send(sandbox_control_fd(sandbox), &message, sizeof message, &theirs, MSG_DONTWAIT);
    return r < 0 ? refuse_gone(err) : take_fd(&ours);
}

static int connect_to(int fd, const void *address, socklen_t size, int64_t deadline)
{
    static const int buffer_bytes = SOCKET_BUFFER_BYTES, on = 1;
    (void)setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof buffer_bytes);
    (void)setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &buffer_bytes, sizeof buffer_bytes);
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (connect(fd, address, size) < 0 && errno != EINPROGRESS)
        return -errno;
    int errnum = 0, r = await_fd(fd, POLLOUT, deadline);
    (void)getsockopt(fd, SOL_SOCKET, SO_ERROR, &errnum, &(socklen_t){sizeof errnum});
    return r < 0 ? r : -errnum;
}

int loopback_connect(int reply, int port, struct error *err)
{
    const struct sockaddr_in v4 = {AF_INET, htons((uint16_t)port), {htonl(INADDR_LOOPBACK)}};
    const struct sockaddr_in6 v6 = {AF_INET6, htons((uint16_t)port), 0, IN6ADDR_LOOPBACK_INIT};
    int64_t deadline = deadline_in_ms(CONNECT_TIMEOUT_MS);
    auto_fds struct fds sockets = {0};
    if (message_await_ready(reply, "the sandbox", deadline, NULL, &sockets, err) < 0 ||
        !sockets.count)
        return refuse_gone(err);
    int r = connect_to(sockets.of[0], &v4, sizeof v4, deadline);
    if (r >= 0)
        return take_fd(&sockets.of[0]);
    if (r != -ETIMEDOUT && sockets.count > 1 &&
        (r = connect_to(sockets.of[1], &v6, sizeof v6, deadline)) >= 0)
        return take_fd(&sockets.of[1]);
    if (r == -ETIMEDOUT)
        return refuse(err, ERROR_CONFLICT,
                      "The server on port %d of the session is not accepting connections.", port);
    return refuse(err, ERROR_CONFLICT,
                  "Nothing listens on port %d of the session. Start a server there, on localhost "
                  "or 0.0.0.0, and leave it running.",
                  port);
}
