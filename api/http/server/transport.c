#include "api/http/server/transport.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "api/http/server/connections.h"

int transport_take_over(struct request *request, unsigned logged_status)
{
    static const int off = 0, on = 1;
    int fd = request->connection->fd;
    (void)setsockopt(fd, IPPROTO_TCP, TCP_CORK, &off, sizeof off);
    (void)setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    request->is_taken_over = true;
    request->answer.status = logged_status;
    return fd;
}

static gnutls_session_t tls_of(const struct request *request)
{
    const union MHD_ConnectionInfo *info =
        config.tls_cert
            ? MHD_get_connection_info(request->transport, MHD_CONNECTION_INFO_GNUTLS_SESSION)
            : NULL;
    return info ? info->tls_session : NULL;
}

static ssize_t count_moved(ssize_t result, bool is_tls, int64_t *total)
{
    if (result > 0) {
        *total += result;
        return result;
    }
    bool may_repeat = is_tls ? result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED
                             : result < 0 && (errno == EAGAIN || errno == EINTR);
    return may_repeat ? -EAGAIN : -EPIPE;
}

ssize_t transport_receive(struct request *request, char *data, size_t size)
{
    gnutls_session_t tls = tls_of(request);
    ssize_t result = tls ? gnutls_record_recv(tls, data, size)
                         : recv(request->connection->fd, data, size, MSG_DONTWAIT);
    return count_moved(result, tls, &request->received_bytes);
}

ssize_t transport_send(struct request *request, struct bytes data)
{
    gnutls_session_t tls = tls_of(request);
    ssize_t result =
        tls ? gnutls_record_send(tls, data.data, data.size)
            : send(request->connection->fd, data.data, data.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    return count_moved(result, tls, &request->sent_bytes);
}
