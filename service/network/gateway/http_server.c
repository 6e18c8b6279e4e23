/* libmicrohttpd serves only as a parser. It is fed through a socket pair, each request gets an
 * empty answer that is thrown away, and the real answer goes straight to the client. That lets an
 * answer be relayed untouched, or be written by a caller that blocks. */
#include "network/gateway/http_server.h"

#include <inttypes.h>
#include <microhttpd.h>
#include <poll.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "network/gateway/transport.h"

enum { FEED_SIZE = 32 << 10, PARSER_MEMORY = 128 << 10, MAX_IDLE_ROUNDS = 100000 };
enum { EARLIER_ANSWERS_MS = 1000 };

struct parsed_request {
    struct http_request request;
    struct parsed_request *next;
    struct buffer body; /* This is the part that has arrived and has not been read. */
    bool has_head, is_complete, is_malformed;
};

struct http_server {
    struct connection *connection;
    struct MHD_Daemon *parser;
    int feed;
    /* One feed can hold several requests. The first is the current one, if `has_current`. */
    struct parsed_request *first, *last;
    bool has_current, has_ended;

    struct {
        bool is_unfinished, has_body, is_chunked, has_sent_continue;
    } answer;
    int refusal_status;
    char *refusal;
};

/* What the parser calls */

static void *on_target(void *argument, const char *target,
                       __attribute__((unused)) struct MHD_Connection *transport)
{
    struct http_server *server = argument;
    struct parsed_request *parsed = NEW(struct parsed_request);
    parsed->request.target = xstrdup(target ? target : "");
    *(server->first ? &server->last->next : &server->first) = parsed;
    return server->last = parsed;
}

static enum MHD_Result on_header(void *argument, __attribute__((unused)) enum MHD_ValueKind kind,
                                 const char *name, size_t name_size, const char *value,
                                 size_t value_size)
{
    struct parsed_request *parsed = argument;
    struct bytes name_bytes = {name, name_size}, value_bytes = {value ? value : "", value_size};
    if (is_http_token(name_bytes) && is_header_value(value_bytes))
        headers_add(&parsed->request.headers, name_bytes, value_bytes);
    else
        parsed->is_malformed = true;
    return MHD_YES;
}

static enum MHD_Result on_progress(__attribute__((unused)) void *unused,
                                   struct MHD_Connection *transport,
                                   __attribute__((unused)) const char *path, const char *method,
                                   const char *version, const char *piece, size_t *piece_size,
                                   void **state)
{
    struct parsed_request *parsed = *state;
    if (!parsed)
        return MHD_NO;
    if (!parsed->has_head) {
        parsed->request.method = xstrdup(method);
        parsed->request.version = xstrdup(version);
        (void)MHD_get_connection_values_n(transport, MHD_HEADER_KIND, on_header, parsed);
        parsed->has_head = true;
        return MHD_YES;
    }
    if (*piece_size) {
        buffer_add(&parsed->body, piece, *piece_size);
        *piece_size = 0;
        return MHD_YES;
    }
    parsed->is_complete = true;
    *state = NULL;
    struct MHD_Response *empty = MHD_create_response_from_buffer(0, NULL, MHD_RESPMEM_PERSISTENT);
    enum MHD_Result result = MHD_queue_response(transport, MHD_HTTP_NO_CONTENT, empty);
    MHD_destroy_response(empty);
    return result;
}

/* Driving the parser */

static bool start_parser(struct http_server *server)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair) < 0)
        return false;
    server->feed = pair[0];
    /* clang-format off */
    server->parser = MHD_start_daemon(MHD_USE_NO_LISTEN_SOCKET | MHD_USE_EPOLL, 0, NULL, NULL,
        on_progress, NULL,
        MHD_OPTION_URI_LOG_CALLBACK, on_target, server,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)PARSER_MEMORY,
        MHD_OPTION_END);
    /* clang-format on */
    if (!server->parser) {
        close_fd(&pair[1]);
        return false;
    }
    struct sockaddr_in nobody = {AF_INET};
    return MHD_add_connection(server->parser, pair[1], (struct sockaddr *)&nobody, sizeof nobody);
}

struct http_server *http_server_new(struct connection *connection)
{
    struct http_server *server = NEW(struct http_server);
    server->connection = connection;
    server->feed = -1;
    if (!start_parser(server))
        http_refuse(server, REFUSAL_CONNECTIONS, NO_ROOM);
    return server;
}

static void drop_first(struct http_server *server)
{
    struct parsed_request *parsed = server->first;
    server->first = parsed->next;
    free(parsed->request.method);
    free(parsed->request.target);
    free(parsed->request.version);
    strings_free(&parsed->request.headers);
    buffer_free(&parsed->body);
    free(parsed);
}

void http_server_free(struct http_server **server)
{
    if ((*server)->parser)
        MHD_stop_daemon((*server)->parser);
    close_fd(&(*server)->feed);
    while ((*server)->first)
        drop_first(*server);
    free((*server)->refusal);
    free(TAKE(*server));
}

static bool parser_has_work(const struct http_server *server)
{
    MHD_UNSIGNED_LONG_LONG timeout = 1;
    int events = MHD_get_daemon_info(server->parser, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    return (MHD_get_timeout(server->parser, &timeout) == MHD_YES && !timeout) ||
           await_fd(events, POLLIN, 0) == 0;
}

/* Returns false once the parser has closed its end. */
static bool discard_answers(const struct http_server *server, char *scratch)
{
    ssize_t got = 0;
    while ((got = recv(server->feed, scratch, FEED_SIZE, 0)) > 0) {
    }
    return got < 0 && errno == EAGAIN;
}

/* Parses until `is_enough` holds. The client is read only when the parser has used up all that it
 * was fed, which bounds what is held. Returns 1, 0 at the client's end, or a negative errno. */
static int parse_until(struct http_server *server, bool (*is_enough)(const struct parsed_request *))
{
    char data[FEED_SIZE];
    for (int rounds = 0; !is_enough(server->first); rounds++) {
        if (!discard_answers(server, data) || rounds > MAX_IDLE_ROUNDS) {
            http_refuse(server, REFUSAL_PROTOCOL,
                        "it is not a well-formed HTTP/1 request, or its headers are too long");
            return -EBADMSG;
        }
        if (!parser_has_work(server)) {
            ssize_t got = client_read(server->connection, data, sizeof data);
            if (got <= 0)
                return (int)got;
            if (send(server->feed, data, (size_t)got, MSG_NOSIGNAL) != got)
                return -EIO;
            rounds = 0;
        }
        (void)MHD_run(server->parser);
    }
    return 1;
}

static bool has_head(const struct parsed_request *parsed)
{
    return parsed && parsed->has_head;
}

static bool has_body_to_read(const struct parsed_request *parsed)
{
    return parsed->body.size || parsed->is_complete;
}

/* Checking a request. What is sent on is written afresh from these parts, so a host cannot read a
 * request otherwise than the gateway did. */

static bool is_well_formed(struct parsed_request *parsed)
{
    struct http_request *request = &parsed->request;
    bool is_old = !strcmp(request->version, "HTTP/1.0");
    request->is_last = is_old || headers_list(&request->headers, "Connection", "close");
    request->wants_websocket = headers_list(&request->headers, "Upgrade", "websocket");
    return !parsed->is_malformed && (is_old || !strcmp(request->version, "HTTP/1.1")) &&
           is_http_token(bytes_of(request->method)) && *request->target &&
           is_header_value(bytes_of(request->target)) && !strpbrk(request->target, " \t") &&
           headers_read_framing(&request->headers, &request->body_size) &&
           !(is_old && request->body_size == UNKNOWN_SIZE);
}

/* Returns the text by which the request names another host, or NULL. */
static const char *other_host(const struct connection *connection,
                              const struct http_request *request)
{
    /* Any other target asks the host to act as a proxy. */
    if (*request->target != '/' && strcmp(request->target, "*") != 0)
        return request->target;
    for (size_t i = 0; i < request->headers.count; i++) {
        const char *value = header_value(request->headers.items[i]);
        char host[HOST_NAME_SIZE];
        int port = 0;
        if (header_is(request->headers.items[i], "Host") &&
            (!host_and_port_parse(bytes_of(value), host, &port) ||
             strcmp(host, connection->host) != 0 || (port && port != connection->port)))
            return value;
    }
    return NULL;
}

static bool is_read_to_its_end(struct http_server *server)
{
    const struct parsed_request *parsed = server->first;
    /* The parser may not yet have said so of a request whose last byte it has seen. */
    if (parsed->request.body_size == NO_BODY || !parsed->request.body_size)
        (void)parse_until(server, has_body_to_read);
    return parsed->is_complete && !parsed->body.size;
}

const struct http_request *http_next_request(struct http_server *server)
{
    if (server->has_current) {
        server->has_ended = server->has_ended || server->answer.is_unfinished ||
                            server->first->request.is_last || !is_read_to_its_end(server);
        if (server->has_ended)
            return NULL;
        drop_first(server);
        server->has_current = false;
    }
    if (server->has_ended || parse_until(server, has_head) <= 0)
        return NULL;
    const struct http_request *request = &server->first->request;
    const char *other = NULL;
    server->has_current = true;
    server->answer.has_sent_continue = false;
    if (!is_well_formed(server->first))
        http_refuse(server, REFUSAL_PROTOCOL, "it is not a well-formed HTTP/1 request");
    else if ((other = other_host(server->connection, request)))
        http_refuse(server, REFUSAL_OTHER_HOST, other);
    return server->has_ended ? NULL : request;
}

ssize_t http_read_body(struct http_server *server, char *data, size_t size)
{
    struct parsed_request *parsed = server->first;
    /* While answers are relayed, it is for the host to say this. */
    if (server->connection->upstream < 0 && !server->answer.has_sent_continue &&
        !server->answer.is_unfinished &&
        headers_list(&parsed->request.headers, "Expect", "100-continue"))
        (void)client_write(server->connection, bytes_of("HTTP/1.1 100 Continue\r\n\r\n"));
    server->answer.has_sent_continue = true;

    int r = parse_until(server, has_body_to_read);
    if (r <= 0) {
        server->has_ended = true;
        return r ? r : -ECONNRESET;
    }
    size = MIN(size, parsed->body.size);
    memcpy(data, buffer_bytes(&parsed->body).data, size);
    buffer_drop_front(&parsed->body, size);
    return (ssize_t)size;
}

/* Answering */

int http_respond(struct http_server *server, int status, const char *reason,
                 const struct strings *headers, int64_t body_size)
{
    const struct http_request *request = server->has_current ? &server->first->request : NULL;
    server->has_ended =
        server->has_ended || !request || request->is_last || !is_read_to_its_end(server);
    server->answer.is_unfinished = true;
    server->answer.has_body = status != MHD_HTTP_NO_CONTENT && status != MHD_HTTP_NOT_MODIFIED &&
                              !(request && !strcmp(request->method, "HEAD"));
    server->answer.is_chunked = server->answer.has_body && body_size < 0 && request &&
                                !strcmp(request->version, "HTTP/1.1");

    auto_buffer struct buffer head = {0};
    buffer_format(&head, "HTTP/1.1 %d %s\r\n", status, reason);
    headers_write(headers, &head);
    if (body_size >= 0)
        buffer_format(&head, "Content-Length: %" PRId64 "\r\n", body_size);
    if (server->answer.is_chunked)
        buffer_add_text(&head, "Transfer-Encoding: chunked\r\n");
    buffer_add_text(&head, server->has_ended ? "Connection: close\r\n\r\n" : "\r\n");
    return client_write(server->connection, buffer_bytes(&head));
}

static int write_piece(struct http_server *server, struct bytes piece)
{
    if (!server->answer.is_chunked)
        return server->answer.has_body ? client_write(server->connection, piece) : 0;
    auto_buffer struct buffer chunk = {0};
    chunk_write(piece, &chunk);
    return client_write(server->connection, buffer_bytes(&chunk));
}

int http_write_body(struct http_server *server, struct bytes piece)
{
    return piece.size ? write_piece(server, piece) : 0;
}

int http_end_body(struct http_server *server)
{
    int r = write_piece(server, bytes_of(""));
    server->answer.is_unfinished = r < 0;
    return r;
}

void http_refuse(struct http_server *server, enum refusal_reason reason, const char *detail)
{
    static const struct {
        int status;
        const char *prefix;
    } answers[REFUSAL_REASON_COUNT] = {
        [REFUSAL_OTHER_HOST] = {MHD_HTTP_FORBIDDEN, "it names another host, "},
        [REFUSAL_PROTOCOL] = {MHD_HTTP_BAD_REQUEST, ""},
        [REFUSAL_SECRET] = {MHD_HTTP_FORBIDDEN, "it needs a secret that was deleted, "},
    };
    if (server->refusal)
        return;
    connection_refuse(server->connection, reason, detail);
    server->has_ended = true;
    server->refusal_status = answers[reason].status ? answers[reason].status : MHD_HTTP_BAD_GATEWAY;
    server->refusal =
        xformat("Cordon could not pass this request to %s: %s%s\n", server->connection->host,
                answers[reason].status ? answers[reason].prefix : "", detail);
}

static void send_refusal(struct http_server *server)
{
    const struct strings headers = {(char *[]){"Content-Type: text/plain", NULL}, 1};
    struct bytes text = bytes_of(server->refusal);
    if (http_respond(server, server->refusal_status,
                     MHD_get_reason_phrase_for((unsigned)server->refusal_status), &headers,
                     (int64_t)text.size) >= 0 &&
        http_write_body(server, text) >= 0)
        (void)http_end_body(server);
}

void http_finish(struct http_server *server)
{
    struct connection *connection = server->connection;
    if (connection->upstream >= 0 && !server->refusal) {
        /* Many servers take the end of the stream to mean that the client has left, and drop the
         * request. So it is passed on only when it comes, even after "Connection: close". */
        if (client_await_end(connection) == 0)
            (void)upstream_finish(connection, NEVER);
    } else if (connection->upstream >= 0) {
        /* The answers to earlier requests go first. */
        connection->replies.keeps_client_open = true;
        (void)upstream_finish(connection, deadline_in_ms(EARLIER_ANSWERS_MS));
        connection->replies.has_ended = true;
    }
    if (server->refusal && !server->answer.is_unfinished)
        send_refusal(server);
    if (server->answer.is_unfinished)
        connection_cancel(connection);
    else
        client_finish(connection);
}
