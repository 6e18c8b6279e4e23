/* The gateway poses as the host, and makes each request anew over TLS of its own. On the way out,
 * placeholders in the secrets' headers become values. On the way back, values become placeholders,
 * even in the answer to a request that carried none, since a host may show an earlier one. */
#include "network/gateway/intercept.h"

#include <poll.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/io.h"
#include "base/text.h"
#include "network/gateway/http_client.h"
#include "network/gateway/mask.h"
#include "network/gateway/tls.h"
#include "network/gateway/transport.h"

/* One request can hold only so many values, or a short one could be made to grow very large. */
enum { MAX_PLACEHOLDERS = 64, PARTIAL_CONTENT = 206 };

struct exchange {
    struct connection *connection;
    struct http_server *server;
    const struct http_request *request;
    struct mask *mask;
    size_t placeholders;
    const struct secret *deleted; /* The request has this one's placeholder. */
};

/* The way out */

static bool goes_in(const struct secret *secret, const char *header)
{
    return secret->headers.count &&
           header_is_among(header, (const char *const *)secret->headers.items);
}

/* Appends `text` with values in place of the placeholders that belong in this header, and returns
 * whether there was any. */
static bool fill_in(struct exchange *exchange, const char *header, struct bytes text,
                    struct buffer *out)
{
    const struct secret_list *secrets = exchange->connection->secrets;
    size_t before = exchange->placeholders;
    while (text.size && exchange->placeholders <= MAX_PLACEHOLDERS) {
        const struct secret *found = NULL;
        for (size_t i = 0; i < secrets->count && !found; i++)
            if (bytes_start_with(text, secrets->of[i].placeholder) &&
                goes_in(&secrets->of[i], header))
                found = &secrets->of[i];
        if (found) {
            buffer_add_text(out, found->value);
            exchange->placeholders++;
            exchange->deleted = *found->value ? exchange->deleted : found;
        } else {
            buffer_add(out, text.data, 1);
        }
        text = bytes_after(text, found ? strlen(found->placeholder) : 1);
    }
    return exchange->placeholders > before;
}

static bool fill_in_login(struct exchange *exchange, const char *header, struct buffer *out)
{
    static const char scheme[] = "Basic ";
    const char *value = header_value(header);
    if (strncasecmp(value, scheme, strlen(scheme)) != 0)
        return false;
    struct bytes sent = bytes_trim(bytes_of(value + strlen(scheme)));
    auto_buffer struct buffer login = {0};
    auto_buffer struct buffer real_login = {0};
    if (!base64_parse(&login, sent) ||
        !fill_in(exchange, header, buffer_bytes(&login), &real_login))
        return false;
    buffer_add(out, value, strlen(scheme));
    base64_add(out, buffer_bytes(&real_login));
    mask_add(exchange->mask, bytes_after(buffer_bytes(out), strlen(scheme)), sent);
    return true;
}

static void rewrite_headers(struct exchange *exchange, struct strings *out)
{
    const struct strings *headers = &exchange->request->headers;
    for (size_t i = 0; i < headers->count; i++) {
        const char *header = headers->items[i];
        auto_buffer struct buffer value = {0};
        if (!fill_in_login(exchange, header, &value))
            (void)fill_in(exchange, header, bytes_of(header_value(header)), &value);
        headers_add(out, header_name(header), buffer_bytes(&value));
    }
    /* An echo that came in ranges could be put together where no mask sees it. */
    if (exchange->placeholders) {
        (void)headers_remove(out, "Range");
        (void)headers_remove(out, "If-Range");
    }
}

static ssize_t read_body(void *context, char *data, size_t size)
{
    const struct exchange *exchange = context;
    return http_read_body(exchange->server, data, size);
}

/* The way back */

static int pass_head(void *context, const struct http_response *response)
{
    struct exchange *exchange = context;
    if (response->status == PARTIAL_CONTENT && exchange->placeholders)
        return -EPROTO;
    auto_strings struct strings headers = {0};
    for (size_t i = 0; i < response->headers.count; i++) {
        const char *header = response->headers.items[i];
        if (is_hop_header(header))
            continue;
        auto_free char *name = mask_text(exchange->mask, header_name(header));
        auto_free char *value = mask_text(exchange->mask, bytes_of(header_value(header)));
        headers_add(&headers, bytes_of(name), bytes_of(value));
    }
    /* Masking may change a body's size, so one is given only where no body follows. */
    int64_t size = UNKNOWN_SIZE;
    const char *length = headers_get(&response->headers, "Content-Length");
    if (length && (!strcmp(exchange->request->method, "HEAD") || !strcmp(length, "0")))
        (void)parse_integer(length, &size);
    auto_free char *reason = mask_text(exchange->mask, bytes_of(response->reason));
    return http_respond(exchange->server, response->status, reason, &headers, size);
}

static int pass_body(void *context, struct bytes piece)
{
    const struct exchange *exchange = context;
    auto_buffer struct buffer masked = {0};
    mask_write(exchange->mask, piece, &masked);
    return http_write_body(exchange->server, buffer_bytes(&masked));
}

static int pass_held_bytes(void *context)
{
    const struct exchange *exchange = context;
    auto_buffer struct buffer masked = {0};
    mask_pause(exchange->mask, &masked);
    return http_write_body(exchange->server, buffer_bytes(&masked));
}

static int pass_end(const struct exchange *exchange)
{
    auto_buffer struct buffer masked = {0};
    mask_end(exchange->mask, &masked);
    int r = http_write_body(exchange->server, buffer_bytes(&masked));
    return r < 0 ? r : http_end_body(exchange->server);
}

/* Returns a negative errno if the connection cannot go on. */
static int pass_request(struct exchange *exchange, struct http_client *client,
                        const struct strings *headers)
{
    const struct connection *connection = exchange->connection;
    auto_free char *origin = xformat("https://%s:%d", connection->host, connection->port);
    const struct http_fetch fetch = {
        .origin = origin,
        .method = exchange->request->method,
        .target = exchange->request->target,
        .headers = headers,
        .body_size = exchange->request->body_size,
        .read_body = read_body,
        .on_head = pass_head,
        .on_body = pass_body,
        .on_pause = pass_held_bytes,
        .context = exchange,
    };
    struct error err;
    int r = http_fetch(client, &fetch, &err);
    if (r == -EKEYREJECTED)
        http_refuse(exchange->server, REFUSAL_CERTIFICATE, err.message);
    else if (r == -EIO)
        http_refuse(exchange->server, REFUSAL_UNREACHABLE, err.message);
    return r < 0 ? r : pass_end(exchange);
}

static int serve_request(struct connection *connection, struct http_server *server,
                         struct http_client *client, const struct http_request *request)
{
    auto_mask struct mask mask = {0};
    for (size_t i = 0; i < connection->secrets->count; i++)
        mask_add_secret(&mask, connection->secrets->of[i].value,
                        connection->secrets->of[i].placeholder);
    struct exchange exchange = {connection, server, request, &mask};
    auto_strings struct strings headers = {0};
    rewrite_headers(&exchange, &headers);

    if (exchange.deleted)
        http_refuse(server, REFUSAL_SECRET, exchange.deleted->name);
    else if (exchange.placeholders > MAX_PLACEHOLDERS)
        http_refuse(server, REFUSAL_PROTOCOL, "it has too many placeholders");
    else if (request->wants_websocket)
        http_refuse(server, REFUSAL_PROTOCOL, "a WebSocket cannot be opened to a secret's host");
    else if (connection_check(connection) >= 0)
        return pass_request(&exchange, client, &headers);
    return -EPERM;
}

/* The first socket was opened before the client's protocol was known. */
struct sockets {
    struct connection *connection;
    int first;
};

static int next_socket(void *context)
{
    struct sockets *sockets = context;
    auto_close int first = take_fd(&sockets->first);
    /* The host may have tired of waiting for the client's first request. */
    if (first >= 0 && await_fd(first, POLLIN, 0) == -ETIMEDOUT)
        return take_fd(&first);
    return connection_dial(sockets->connection);
}

static void serve_requests(struct connection *connection, struct sockets *sockets)
{
    const struct socket_source source = {next_socket, sockets};
    auto_http_client struct http_client *client = http_client_new(connection, &source);
    auto_http_server struct http_server *server = http_server_new(connection);
    for (const struct http_request *request; (request = http_next_request(server));)
        if (serve_request(connection, server, client, request) < 0)
            break;
    http_finish(server);
}

void intercept(struct connection *connection)
{
    struct sockets sockets = {connection, upstream_take(connection)};
    /* An HTTP client waits for its answers, so the end of its job need not. */
    connection_skip_settling(connection);
    SSL *session = tls_stand_in_for(connection->host);
    int r = session ? client_accept_tls(connection, session) : -ENOMEM;
    if (r >= 0)
        serve_requests(connection, &sockets);
    else if (r == -EPROTO)
        connection_refuse(connection, REFUSAL_PROTOCOL,
                          "the TLS handshake with the gateway failed; a client of a secret's host "
                          "must trust the sandbox's certificate authorities, and speak HTTP/1.1");
    close_fd(&sockets.first);
}
