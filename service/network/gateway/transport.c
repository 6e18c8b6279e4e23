#include "network/gateway/transport.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <poll.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"

enum { READ_SIZE = 16 << 10, SPLICE_SIZE = 1 << 20, SPLICES_PER_TURN = 16, LINGER_MS = 2000 };

static int charge(struct connection *connection, _Atomic int64_t *counter, size_t size)
{
    _Atomic int64_t *left = &connection->attachment->ledger->bytes_left;
    if (atomic_fetch_sub(left, (int64_t)size) < (int64_t)size) {
        connection_refuse(connection, REFUSAL_BYTES, "");
        connection_cancel(connection);
        return -ECANCELED;
    }
    *counter += (int64_t)size;
    return 0;
}

/* Replies */

static void close_pipe(struct connection *connection)
{
    close_fd(&connection->replies.pipe[0]);
    close_fd(&connection->replies.pipe[1]);
    connection->replies.piped = 0;
}

static void end_replies(struct connection *connection)
{
    connection->replies.has_ended = true;
    close_pipe(connection);
    if (!connection->replies.keeps_client_open)
        (void)shutdown(connection->client, SHUT_WR);
}

/* These two return whether there may be more to move right now. */
static bool fill_pipe(struct connection *connection)
{
    int *ends = connection->replies.pipe;
    /* It takes no more than is left to spend, so that the program gets all of that. */
    int64_t left = connection->attachment->ledger->bytes_left;
    ssize_t got = -1;
    if (ends[0] >= 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0)
        got = splice(connection->upstream, NULL, ends[1], NULL,
                     (size_t)MIN(MAX(left, 1), SPLICE_SIZE), SPLICE_F_NONBLOCK);
    if (got > 0) {
        connection->replies.has_begun = true;
        connection->replies.piped = (size_t)got;
        return charge(connection, &connection->destination->bytes_received, (size_t)got) == 0;
    }
    if (got == 0)
        end_replies(connection);
    else if (errno == EAGAIN)
        close_pipe(connection);
    else
        connection_cancel(connection);
    return false;
}

static bool empty_pipe(struct connection *connection)
{
    ssize_t sent = splice(connection->replies.pipe[0], NULL, connection->client, NULL,
                          connection->replies.piped, SPLICE_F_NONBLOCK);
    if (sent > 0)
        connection->replies.piped -= (size_t)sent;
    else if (errno != EAGAIN) /* What the client sent before it closed is still delivered. */
        end_replies(connection);
    return sent > 0;
}

/* Splicing moves the bytes without copying them. */
static void relay_replies(struct connection *connection)
{
    bool has_more = true;
    for (int i = 0; i < 2 * SPLICES_PER_TURN && has_more; i++)
        has_more = connection->replies.piped ? empty_pipe(connection) : fill_pipe(connection);
}

static bool relays_replies(const struct connection *connection)
{
    return connection->upstream >= 0 && !connection->replies.has_ended;
}

/* Waits once, and relays replies meanwhile. Returns 1 if `wanted` is ready, and otherwise 0. */
static int wait_once(struct connection *connection, struct pollfd wanted, int64_t deadline)
{
    struct pollfd replies = {-1};
    if (relays_replies(connection))
        replies = connection->replies.piped ? (struct pollfd){connection->client, POLLOUT}
                                            : (struct pollfd){connection->upstream, POLLIN};
    struct pollfd watched[] = {wanted, replies, {connection->cancel, POLLIN}};
    int ready = poll(watched, COUNT_OF(watched), ms_until(deadline));
    if (watched[1].revents && !connection->is_cancelled)
        relay_replies(connection);
    if (connection->is_cancelled)
        return -ECANCELED;
    return ready ? watched[0].revents != 0 : -ETIMEDOUT;
}

static int wait_for(struct connection *connection, int fd, short events)
{
    int r = 0;
    while (!r)
        r = wait_once(connection, (struct pollfd){fd, events}, NEVER);
    return r;
}

static int send_all(struct connection *connection, int socket, struct bytes data)
{
    while (data.size) {
        ssize_t sent = send(socket, data.data, data.size, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return -errno;
        int r = sent < 0 ? wait_for(connection, socket, POLLOUT) : 0;
        if (r < 0)
            return r;
        data = bytes_after(data, (size_t)MAX(sent, 0));
    }
    return 0;
}

/* The upstream */

int upstream_write(struct connection *connection, struct bytes data)
{
    int r = charge(connection, &connection->destination->bytes_sent, data.size);
    return r < 0 ? r : send_all(connection, connection->upstream, data);
}

int client_await_end(struct connection *connection)
{
    connection_skip_settling(connection);
    int r = wait_for(connection, connection->client, POLLRDHUP);
    return MIN(r, 0);
}

int upstream_finish(struct connection *connection, int64_t deadline)
{
    (void)shutdown(connection->upstream, SHUT_WR);
    connection_skip_settling(connection);
    /* With no events asked for, the client's socket is ready only when nothing can reach it. */
    int r = 0;
    while (!r && relays_replies(connection))
        r = wait_once(connection, (struct pollfd){connection->client}, deadline);
    return MIN(r, 0);
}

int upstream_take(struct connection *connection)
{
    close_pipe(connection);
    connection->replies.has_begun = connection->replies.has_ended = false;
    return take_fd(&connection->upstream);
}

/* The client's socket */

static ssize_t receive(struct connection *connection, char *data, size_t size)
{
    for (;;) {
        connection->is_delivering = false;
        connections_answer_if_settled(connection->attachment);
        int r = wait_for(connection, connection->client, POLLIN);
        if (r < 0)
            return r;
        connection->is_delivering = true;
        ssize_t got = recv(connection->client, data, size, 0);
        if (got >= 0 || errno != EAGAIN)
            return got < 0 ? -errno : got;
    }
}

ssize_t client_read_ahead(struct connection *connection)
{
    struct buffer *unread = &connection->unread;
    ssize_t got = receive(connection, buffer_reserve(unread, READ_SIZE), READ_SIZE);
    buffer_resize(unread, unread->size + (size_t)MAX(got, 0));
    return got;
}

static ssize_t read_raw(struct connection *connection, char *data, size_t size)
{
    ssize_t got = (ssize_t)MIN(size, connection->unread.size);
    if (got) {
        memcpy(data, connection->unread.data, (size_t)got);
        buffer_drop_front(&connection->unread, (size_t)got);
    } else {
        got = receive(connection, data, size);
    }
    if (got <= 0 || connection->upstream >= 0)
        return got;
    int r = charge(connection, &connection->destination->bytes_sent, (size_t)got);
    return r < 0 ? r : got;
}

static int write_raw(struct connection *connection, struct bytes data)
{
    int r = connection->is_cancelled ? -ECANCELED : 0;
    if (r >= 0 && connection->upstream < 0)
        r = charge(connection, &connection->destination->bytes_received, data.size);
    return r < 0 ? r : send_all(connection, connection->client, data);
}

bool client_has_left(const struct connection *connection)
{
    return poll(&(struct pollfd){connection->client, POLLRDHUP}, 1, 0) > 0;
}

/* The client's TLS. The session reads from and writes to memory, and these move that to and from
 * the socket. */

static int flush_tls(struct connection *connection)
{
    BIO *outgoing = SSL_get_wbio(connection->tls);
    char *data = NULL;
    long size = BIO_get_mem_data(outgoing, &data);
    int r = size > 0 ? write_raw(connection, (struct bytes){data, (size_t)size}) : 0;
    (void)BIO_reset(outgoing);
    return r;
}

/* Follows a call that returned `result` and did not succeed. Returns 1 if it should be made again,
 * and 0 at the end of the stream. */
static int continue_tls(struct connection *connection, int result)
{
    int cause = SSL_get_error(connection->tls, result);
    int r = flush_tls(connection);
    if (cause != SSL_ERROR_WANT_READ)
        return cause == SSL_ERROR_ZERO_RETURN ? 0 : -EPROTO;
    char data[READ_SIZE];
    ssize_t got = r < 0 ? r : read_raw(connection, data, sizeof data);
    if (got <= 0)
        return (int)got;
    return BIO_write(SSL_get_rbio(connection->tls), data, (int)got) == got ? 1 : -ENOMEM;
}

int client_accept_tls(struct connection *connection, SSL *session)
{
    connection->tls = session;
    SSL_set_bio(session, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    ERR_clear_error();
    for (int result; (result = SSL_accept(session)) != 1;) {
        int r = continue_tls(connection, result);
        if (r <= 0)
            return r ? r : -ECONNRESET;
    }
    return flush_tls(connection);
}

ssize_t client_read(struct connection *connection, char *data, size_t size)
{
    if (!connection->tls)
        return read_raw(connection, data, size);
    for (;;) {
        ERR_clear_error(); /* curl shares this thread's queue of errors. */
        int result = SSL_read(connection->tls, data, (int)MIN(size, INT_MAX));
        if (result > 0 || (result = continue_tls(connection, result)) <= 0)
            return result;
    }
}

int client_write(struct connection *connection, struct bytes data)
{
    if (!connection->tls || !data.size)
        return write_raw(connection, data);
    size_t written = 0;
    return SSL_write_ex(connection->tls, data.data, data.size, &written) ? flush_tls(connection)
                                                                         : -EPROTO;
}

void client_finish(struct connection *connection)
{
    if (connection->tls && SSL_shutdown(connection->tls) >= 0)
        (void)flush_tls(connection);
    (void)shutdown(connection->client, SHUT_WR);
    connection_skip_settling(connection);
    /* Closing with bytes unread would reset the connection, and the client could lose the answer.
     */
    int64_t deadline = deadline_in_ms(LINGER_MS);
    struct pollfd readable = {connection->client, POLLIN};
    char data[READ_SIZE];
    while (now_us() < deadline && wait_once(connection, readable, deadline) > 0 &&
           recv(connection->client, data, sizeof data, 0) > 0) {
    }
}
