#include "api/http/server/relay.h"

#include <inttypes.h>
#include <microhttpd.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "api/http/server/body.h"
#include "api/http/server/connections.h"
#include "api/http/server/transport.h"
#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "network/answers/reader.h"
#include "network/gateway/http_headers.h"

enum { PIECE_BYTES = 64 << 10, KEEPALIVE_SECONDS = 60 };

struct relay {
    struct relay_options options;
    struct answer_reader answer;
    struct buffer head; /* This is the request's, without its empty line, until it is sent. */
    struct buffer body; /* This part of the answer has come, and has not been passed on. */
    int64_t held_bytes; /* This much of that counts in `body_budget`. */
    bool wants_websocket;
    bool has_stopped_reading; /* The server takes no more of the request. */
};

/* The request's head */

static enum MHD_Result add_header(void *headers, __attribute__((unused)) enum MHD_ValueKind kind,
                                  const char *name, size_t name_size, const char *value,
                                  size_t value_size)
{
    struct bytes name_bytes = {name, name_size}, value_bytes = {value ? value : "", value_size};
    if (is_http_token(name_bytes) && is_header_value(value_bytes))
        headers_add(headers, name_bytes, value_bytes);
    return MHD_YES;
}

int relay_read_headers(const struct request *request, struct strings *out, struct error *err)
{
    int count = MHD_get_connection_values_n(request->transport, MHD_HEADER_KIND, add_header, out);
    const char *target = request_target(request);
    bool is_for_server =
        *target == '/' || (!strcmp(target, "*") && request_method_is(request, "OPTIONS"));
    if ((size_t)count != out->count || !headers_read_framing(out, &(int64_t){0}) ||
        !is_for_server || !is_header_value(bytes_of(target)) || strpbrk(target, " \t") ||
        !is_http_token(bytes_of(request->method)) || request_method_is(request, "CONNECT") ||
        strlen(request->method) == sizeof request->method - 1)
        return refuse(err, ERROR_INVALID_REQUEST,
                      "The request's method, target or headers are not well-formed HTTP/1.");
    return 0;
}

static void write_head(const struct request *request, struct relay *relay)
{
    struct buffer *head = &relay->head;
    const struct strings *headers = relay->options.headers;
    buffer_format(head, "%s %s HTTP/1.1\r\n", request->method, relay->options.target);
    for (size_t i = 0; i < headers->count; i++)
        if (!is_hop_header(headers->items[i]) && !header_is(headers->items[i], "Expect"))
            buffer_format(head, "%s\r\n", headers->items[i]);
    int64_t size = relay->options.body_size;
    if (size == SIZE_UNKNOWN)
        buffer_add_text(head, "Transfer-Encoding: chunked\r\n");
    else if (size || headers_get(headers, "Content-Length"))
        buffer_format(head, "Content-Length: %" PRId64 "\r\n", size);
    relay->wants_websocket =
        request_method_is(request, "GET") && !size && headers_list(headers, "Upgrade", "websocket");
    if (relay->wants_websocket)
        buffer_add_text(head, "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    else if (!relay->options.transport)
        buffer_add_text(head, "Connection: close\r\n");
}

/* The kernel would take megabytes for a slow client, and then nothing until a third had left. That
 * silence would pass for a stall, here and at the server. 0 is for no bound. */
static void bound_unsent_bytes(const struct request *request, int bytes)
{
    (void)setsockopt(request->connection->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &bytes, sizeof bytes);
}

int relay_open(struct request *request, const struct relay_options *options, struct error *err)
{
    /* A client that vanishes in the middle of a silent stream must not keep its place for ever. */
    static const int on = 1, idle_seconds = KEEPALIVE_SECONDS;
    int client = request->connection->fd;
    (void)setsockopt(client, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
    (void)setsockopt(client, IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof idle_seconds);
    bound_unsent_bytes(request, PIECE_BYTES);

    struct relay *relay = request->relay = NEW(struct relay);
    relay->options = *options;
    write_head(request, relay);
    relay->answer.link = options->server;
    return options->transport ? 0 : answer_reader_open(&relay->answer, options->server, err);
}

void relay_close(struct request *request)
{
    auto_free struct relay *relay = TAKE(request->relay);
    if (!relay)
        return;
    bound_unsent_bytes(request, 0);
    if (relay->options.transport)
        relay->answer.link = -1;
    answer_reader_close(&relay->answer);
    buffer_free(&relay->head);
    buffer_free(&relay->body);
    budget_give(&body_budget, relay->held_bytes);
}

/* Waiting */

static int check(const struct relay *relay, bool has_traffic, struct error *err)
{
    return relay->options.check(relay->options.context, has_traffic, err);
}

static struct pollfd watch_if(bool is_wanted, int fd, short events)
{
    return (struct pollfd){is_wanted ? fd : -1, events};
}

static int await_server(struct request *request, bool for_room, bool for_answer, struct error *err)
{
    const struct relay *relay = request->relay;
    struct pollfd watched[] = {watch_if(for_room, relay->options.server, POLLOUT),
                               watch_if(for_answer, relay->answer.link, POLLIN),
                               {request->connection->fd, POLLRDHUP}};
    (void)poll(watched, COUNT_OF(watched), HANGUP_CHECK_MS);
    if (watched[2].revents && request_is_abandoned(request))
        return refuse(err, ERROR_CONFLICT, "The client left before the server had answered.");
    return check(relay, false, err);
}

/* Returns 1 if something came, and 0 if not. */
static int take_answer(struct relay *relay, struct error *err)
{
    const struct relay_options *options = &relay->options;
    int r = options->transport
                ? options->transport->receive(options->context, &relay->answer, &relay->body, err)
                : answer_reader_advance(&relay->answer, &relay->body, err);
    if (r == -EAGAIN)
        return 0;
    /* An end that the check can explain is not the server's, and must not look complete. */
    int checked = check(relay, r >= 0, err);
    return checked < 0 ? checked : r < 0 ? r : 1;
}

/* The request's body */

static ssize_t send_some(const struct relay_options *options, struct bytes data)
{
    if (options->transport)
        return options->transport->send(options->context, data);
    ssize_t sent = send(options->server, data.data, data.size, MSG_NOSIGNAL);
    return sent < 0 ? -errno : sent;
}

/* Returns how much the server took. What it will never take counts as taken. */
static size_t offer(struct relay *relay, struct bytes data)
{
    ssize_t sent =
        relay->has_stopped_reading ? (ssize_t)data.size : send_some(&relay->options, data);
    if (sent < 0 && sent != -EAGAIN && sent != -EINTR) {
        relay->has_stopped_reading = true;
        return data.size;
    }
    return sent < 0 ? 0 : (size_t)sent;
}

/* libmicrohttpd sends no answer before the request has ended, but a server may not read on until it
 * has written. So what it says meanwhile is kept. That never takes the API's half of the budget. */
static int keep_early_answer(struct relay *relay, struct error *err)
{
    int r = take_answer(relay, err);
    int64_t growth = (int64_t)relay->body.size - relay->held_bytes;
    budget_take(&body_budget, growth);
    relay->held_bytes += growth;
    relay->has_stopped_reading = relay->has_stopped_reading || relay->answer.has_ended;
    bool has_room =
        relay->held_bytes <= BODY_MAX_BYTES &&
        (relay->held_bytes <= PIECE_BYTES || body_budget.used <= body_budget.capacity / 2);
    if (r >= 0 && !has_room)
        return refuse(err, ERROR_CONFLICT,
                      "The server sent more of its answer than can be kept before it had read the "
                      "whole request.");
    return r;
}

static int send_all(struct request *request, struct bytes data, struct error *err)
{
    struct relay *relay = request->relay;
    int64_t deadline = deadline_in_ms(config.client_timeout_ms);
    int r = check(relay, true, err);
    while (r >= 0 && data.size) {
        size_t taken = offer(relay, data);
        data = bytes_after(data, taken);
        if (taken)
            deadline = deadline_in_ms(config.client_timeout_ms);
        else if (now_us() > deadline && !relay->options.transport)
            r = refuse(err, ERROR_CONFLICT, "The server has stopped reading the request.");
        else if ((r = keep_early_answer(relay, err)) == 0)
            r = await_server(request, true, true, err);
    }
    return r;
}

/* An empty piece ends the body. */
int relay_send(struct request *request, struct bytes piece, struct error *err)
{
    struct buffer *head = &request->relay->head;
    auto_buffer struct buffer out = *head;
    *head = (struct buffer){0};
    if (out.size)
        buffer_add_text(&out, "\r\n");
    if (request->relay->options.body_size == SIZE_UNKNOWN)
        chunk_write(piece, &out);
    else
        buffer_add(&out, piece.data, piece.size);
    return send_all(request, buffer_bytes(&out), err);
}

/* The answer */

static int await_more(struct request *request, struct error *err)
{
    int r = 0;
    while ((r = take_answer(request->relay, err)) == 0 &&
           (r = await_server(request, false, true, err)) >= 0) {
    }
    return r;
}

int relay_ask_to_continue(struct request *request, struct error *err)
{
    struct relay *relay = request->relay;
    auto_buffer struct buffer head = relay->head;
    relay->head = (struct buffer){0};
    buffer_add_text(&head, "Expect: 100-continue\r\n\r\n");
    int r = send_all(request, buffer_bytes(&head), err);
    if (r >= 0 && !relay->answer.status)
        r = await_more(request, err);
    relay->has_stopped_reading = relay->has_stopped_reading || relay->answer.status;
    return r;
}

int relay_await_answer(struct request *request, struct strings **ret_headers, struct error *err)
{
    struct relay *relay = request->relay;
    int r = relay_send(request, bytes_of(""), err);
    while (r >= 0 && !relay->answer.status)
        r = await_more(request, err);
    if (r >= 0 && relay->answer.status == MHD_HTTP_SWITCHING_PROTOCOLS && !relay->wants_websocket)
        return refuse(err, ERROR_CONFLICT, "The server switched protocols without being asked to.");
    *ret_headers = &relay->answer.headers;
    return r;
}

int relay_next_piece(struct request *request, struct buffer *out, struct error *err)
{
    struct relay *relay = request->relay;
    int r = relay->body.size || relay->answer.has_ended ? 0 : await_more(request, err);
    if (r < 0)
        return r;
    buffer_free(out);
    *out = relay->body;
    relay->body = (struct buffer){0};
    budget_give(&body_budget, relay->held_bytes);
    relay->held_bytes = 0;
    return relay->answer.has_ended ? PIECE_LAST : PIECE_MORE;
}

/* A WebSocket. Its frames are not looked at. */

/* Each of these two moves what it can without waiting, and returns 1 if it moved anything. */

static int move_to_server(struct request *request, struct buffer *pending, struct error *err)
{
    ssize_t got = 0;
    if (!pending->size) {
        got = transport_receive(request, buffer_reserve(pending, PIECE_BYTES), PIECE_BYTES);
        if (got < 0)
            return got == -EAGAIN ? 0 : -EPIPE;
        buffer_resize(pending, (size_t)got);
    }
    size_t taken = offer(request->relay, buffer_bytes(pending));
    buffer_drop_front(pending, taken);
    return taken && check(request->relay, true, err) < 0 ? -EPIPE : taken > 0;
}

static int move_to_client(struct request *request, struct error *err)
{
    struct relay *relay = request->relay;
    if (!relay->body.size)
        return relay->answer.has_ended ? -EPIPE : take_answer(relay, err);
    ssize_t sent = transport_send(request, buffer_bytes(&relay->body));
    if (sent < 0)
        return sent == -EAGAIN ? 0 : -EPIPE;
    buffer_drop_front(&relay->body, (size_t)sent);
    return 1;
}

static void carry_websocket(struct request *request, struct error *err)
{
    struct relay *relay = request->relay;
    int client = transport_take_over(request, MHD_HTTP_SWITCHING_PROTOCOLS);
    auto_buffer struct buffer early = relay->body;
    auto_buffer struct buffer pending = {0};
    relay->body = (struct buffer){0};
    buffer_add_text(&relay->body, "HTTP/1.1 101 Switching Protocols\r\n"
                                  "Connection: Upgrade\r\nUpgrade: websocket\r\n");
    headers_write(&relay->answer.headers, &relay->body);
    buffer_add_text(&relay->body, "\r\n");
    buffer_add(&relay->body, buffer_bytes(&early).data, early.size);

    for (int64_t deadline = NEVER;;) {
        int up = move_to_server(request, &pending, err);
        int down = up < 0 ? up : move_to_client(request, err);
        /* A client's goodbye waits behind what the server does not read, and would go unseen. */
        if (!pending.size)
            deadline = NEVER;
        else if (up || deadline == NEVER)
            deadline = deadline_in_ms(config.client_timeout_ms);
        if (down < 0 || now_us() > deadline)
            return;
        if (up || down)
            continue;
        short events = (short)((pending.size ? 0 : POLLIN) | (relay->body.size ? POLLOUT : 0));
        struct pollfd watched[] = {{client, events},
                                   watch_if(pending.size, relay->options.server, POLLOUT),
                                   watch_if(!relay->body.size, relay->answer.link, POLLIN)};
        (void)poll(watched, COUNT_OF(watched), HANGUP_CHECK_MS);
        if ((watched[0].revents & (POLLERR | POLLHUP)) || check(relay, false, err) < 0)
            return;
    }
}

int relay_respond(struct request *request, piece_source *source, struct error *err)
{
    const struct answer_reader *answer = &request->relay->answer;
    if (answer->status == MHD_HTTP_SWITCHING_PROTOCOLS) {
        carry_websocket(request, err);
        return 0;
    }
    for (size_t i = 0; i < answer->headers.count; i++) {
        const char *header = answer->headers.items[i];
        auto_free char *name = xmemdup(header, header_name(header).size);
        if (!is_hop_header(header))
            respond_header(request, name, header_value(header));
    }
    (void)respond_stream(request, (unsigned)answer->status, NULL, source);
    request->answer.stream_size = answer->body_size < 0 ? SIZE_UNKNOWN : answer->body_size;
    request->answer.is_relayed = true;
    return 0;
}
