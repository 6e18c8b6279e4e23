/* The gateway connects at once, since some servers speak first, and relays replies untouched. What
 * the client sends goes one of four ways, by its first bytes:
 *
 *   TLS                      The server name is checked, and then all is relayed.
 *   TLS to a secret's host   The gateway ends it, and rewrites the requests: see intercept.c.
 *   HTTP                     Each request's Host is checked.
 *   Anything else            It is relayed. */
#include "network/gateway/serve.h"

#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "network/gateway/http_server.h"
#include "network/gateway/intercept.h"
#include "network/gateway/opening.h"
#include "network/gateway/tls.h"
#include "network/gateway/transport.h"

enum { RELAY_SIZE = 64 << 10, MAX_HELLO_SIZE = 64 << 10 };

/* `sent` is how much of `unread` the upstream already has. */
static void relay(struct connection *connection, size_t sent)
{
    buffer_drop_front(&connection->unread, sent);
    char data[RELAY_SIZE];
    for (ssize_t got; (got = client_read(connection, data, sizeof data)) > 0;)
        if (upstream_write(connection, (struct bytes){data, (size_t)got}) < 0)
            break;
    (void)upstream_finish(connection, NEVER);
}

/* TLS */

static bool names_own_host(struct connection *connection)
{
    auto_hello struct hello hello = {0};
    for (size_t seen = 0; hello.state == HELLO_INCOMPLETE && seen < MAX_HELLO_SIZE;) {
        if (seen == connection->unread.size && client_read_ahead(connection) <= 0)
            return false;
        hello_add(&hello, bytes_after(buffer_bytes(&connection->unread), seen));
        seen = connection->unread.size;
    }
    if (hello.state != HELLO_READ) {
        connection_refuse(connection, REFUSAL_PROTOCOL, "its TLS ClientHello is malformed");
        return false;
    }
    char name[HOST_NAME_SIZE];
    if (!hello.has_name ||
        (host_name_parse(buffer_bytes(&hello.name), name) && !strcmp(name, connection->host)))
        return true;
    connection_refuse(connection, REFUSAL_OTHER_HOST, hello.name.data);
    return false;
}

static void serve_tls(struct connection *connection, size_t sent)
{
    if (!names_own_host(connection))
        connection_cancel(connection);
    else if (connection->secrets->count && !sent && !connection->replies.has_begun)
        intercept(connection);
    else
        relay(connection, sent);
}

/* HTTP */

static void write_head(const struct http_request *request, struct buffer *out)
{
    buffer_format(out, "%s %s %s\r\n", request->method, request->target, request->version);
    headers_write(&request->headers, out);
    if (request->body_size >= 0)
        buffer_format(out, "Content-Length: %" PRId64 "\r\n", request->body_size);
    if (request->body_size == UNKNOWN_SIZE)
        buffer_add_text(out, "Transfer-Encoding: chunked\r\n");
    /* No other upgrade is passed on, since HTTP/2 would name hosts where they cannot be seen. */
    if (request->wants_websocket)
        buffer_add_text(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    else if (request->is_last)
        buffer_add_text(out, "Connection: close\r\n");
    buffer_add_text(out, "\r\n");
}

static int forward_body(struct connection *connection, struct http_server *server, bool is_chunked)
{
    char data[RELAY_SIZE];
    for (;;) {
        ssize_t got = http_read_body(server, data, sizeof data);
        if (got < 0)
            return (int)got;
        struct bytes piece = {data, (size_t)got};
        auto_buffer struct buffer chunk = {0};
        if (is_chunked)
            chunk_write(piece, &chunk);
        int r = upstream_write(connection, is_chunked ? buffer_bytes(&chunk) : piece);
        if (r < 0 || !got)
            return r;
    }
}

/* The start of the first request may have been sent before it was known to be HTTP. */
static int forward_request(struct connection *connection, struct http_server *server,
                           const struct http_request *request, struct bytes sent)
{
    auto_buffer struct buffer head = {0};
    write_head(request, &head);
    if (head.size < sent.size || memcmp(head.data, sent.data, sent.size) != 0) {
        http_refuse(server, REFUSAL_PROTOCOL, "it is not a well-formed HTTP/1 request");
        return -EBADMSG;
    }
    int r = upstream_write(connection, bytes_after(buffer_bytes(&head), sent.size));
    return r < 0 ? r : forward_body(connection, server, request->body_size == UNKNOWN_SIZE);
}

/* Looks at the start of the upstream's first answer, and leaves it to be relayed. */
static bool switches_protocols(const struct connection *connection)
{
    static const char status[] = "HTTP/1.1 101";
    char start[sizeof status] = "";
    int size = (int)strlen(status), one = 1;
    struct pollfd watched[] = {{connection->upstream, POLLIN}, {connection->cancel, POLLIN}};
    (void)setsockopt(connection->upstream, SOL_SOCKET, SO_RCVLOWAT, &size, sizeof size);
    (void)poll(watched, COUNT_OF(watched), -1);
    (void)setsockopt(connection->upstream, SOL_SOCKET, SO_RCVLOWAT, &one, sizeof one);
    (void)recv(connection->upstream, start, (size_t)size, MSG_PEEK);
    return !connection->replies.has_begun && !strcmp(start, status);
}

static void serve_http(struct connection *connection, size_t sent)
{
    auto_buffer struct buffer start = {0};
    buffer_add(&start, connection->unread.data, sent);
    auto_http_server struct http_server *server = http_server_new(connection);
    bool is_first = true;
    for (const struct http_request *request; (request = http_next_request(server));) {
        /* Replies are not parsed, so only on a new connection is it known where one begins. */
        if (request->wants_websocket && !is_first) {
            close_fd(&(int){upstream_take(connection)});
            if ((connection->upstream = connection_dial(connection)) < 0) {
                connection_cancel(connection);
                return;
            }
        }
        if (forward_request(connection, server, request, buffer_bytes(&start)) < 0)
            break;
        if (request->wants_websocket && switches_protocols(connection)) {
            relay(connection, 0);
            return;
        }
        buffer_free(&start);
        is_first = false;
    }
    http_finish(server);
}

/* Reads until the protocol is known, or the client has ended. `sent` counts what was sent on
 * meanwhile, for a client that waits for an answer to a few bytes. */
static enum opening read_opening(struct connection *connection, size_t *sent)
{
    struct buffer *unread = &connection->unread;
    for (;;) {
        enum opening opening = opening_of(buffer_bytes(unread), connection->port);
        if (opening != OPENING_UNDECIDED && opening != OPENING_POSTGRES)
            return opening;
        size_t harmless = opening == OPENING_POSTGRES ? POSTGRES_REQUEST_SIZE : unread->size;
        if (upstream_write(connection,
                           (struct bytes){buffer_bytes(unread).data + *sent, harmless - *sent}) < 0)
            return OPENING_UNDECIDED;
        *sent = harmless;
        if (opening == OPENING_POSTGRES) {
            buffer_drop_front(unread, harmless);
            *sent = 0;
        } else if (client_read_ahead(connection) <= 0) {
            return OPENING_UNDECIDED;
        }
    }
}

void connection_serve(struct connection *connection)
{
    if (connection->upstream < 0 && (connection->upstream = connection_dial(connection)) < 0) {
        connection_cancel(connection);
        return;
    }
    size_t sent = 0;
    enum opening opening = read_opening(connection, &sent);
    if (opening == OPENING_TLS)
        serve_tls(connection, sent);
    else if (opening == OPENING_HTTP)
        serve_http(connection, sent);
    else if (opening == OPENING_OTHER)
        relay(connection, sent);
    else
        (void)upstream_finish(connection, NEVER);
}
