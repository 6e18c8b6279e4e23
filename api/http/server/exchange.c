#include "api/http/server/exchange.h"

#include <poll.h>
#include <sys/param.h>

#include "api/http/replicas/forwarding.h"
#include "api/http/routing/dispatch.h"
#include "api/http/routing/route.h"
#include "api/http/server/body.h"
#include "api/http/server/connections.h"
#include "api/http/server/phase.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/text.h"

enum {
    STREAM_BLOCK_BYTES = 16 << 10,
    FILE_BLOCK_BYTES = 128 << 10,
    /* A refused body up to this size is read first, which keeps the connection usable. */
    SMALL_BODY_BYTES = 64 << 10,
    /* A refused body is read and thrown away up to this size, so that its sender gets the answer.
     */
    MAX_DISCARDED_BYTES = INT32_MAX,
    INTERACTIVE_SILENCE_MS = 3600000,
};

/* Sending an answer */

/* Blocks until there is something to send, or the stream has ended. */
static int refill_stream(struct request *request)
{
    struct answer *answer = &request->answer;
    connection_pause(request->connection);
    buffer_free(&answer->owned);
    answer_count(request, 0);
    while (answer->source && !answer->owned.size) {
        int r = answer->source(request, &answer->owned, &request->refusal);
        if (r == PIECE_MOVED)
            r = dispatch_moved_stream(request) ? PIECE_MORE : PIECE_LAST;
        request->refused = r < 0;
        if (r == PIECE_LAST)
            answer->source = NULL;
        else if (r < 0 || (!answer->owned.size && request_is_abandoned(request)))
            return -EPIPE;
    }
    answer->unsent = buffer_bytes(&answer->owned);
    answer_count(request, (int64_t)answer->owned.size);
    return 0;
}

static ssize_t read_stream(void *context, uint64_t position, char *out, size_t room)
{
    (void)position;
    struct request *request = context;
    struct bytes *unsent = &request->answer.unsent;
    int r = unsent->size ? 0 : refill_stream(request);
    /* Server-sent events may end between any two. Other answers must not look complete. */
    if (request_is_revoked(request))
        return request->answer.media_type &&
                       strcmp(request->answer.media_type, "text/event-stream") == 0
                   ? MHD_CONTENT_READER_END_OF_STREAM
                   : MHD_CONTENT_READER_END_WITH_ERROR;
    if (r < 0)
        return MHD_CONTENT_READER_END_WITH_ERROR;
    connection_await(request->connection, (int64_t)unsent->size);
    if (!unsent->size)
        return MHD_CONTENT_READER_END_OF_STREAM;
    size_t size = MIN(room, unsent->size);
    memcpy(out, unsent->data, size);
    *unsent = bytes_after(*unsent, size);
    request->sent_bytes += (int64_t)size;
    return (ssize_t)size;
}

/* A session's program can shorten a file while it is sent, and libmicrohttpd's own sending of files
 * would then try for ever. */
static ssize_t read_file(void *context, uint64_t position, char *out, size_t room)
{
    struct request *request = context;
    const struct answer *answer = &request->answer;
    if (request_is_revoked(request))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    size_t size = MIN(room, (uint64_t)answer->file.size - position);
    ssize_t got = pread(answer->file.fd, out, size, (off_t)(answer->file.offset + position));
    return got > 0 ? got : MHD_CONTENT_READER_END_WITH_ERROR;
}

/* A large answer is sent in blocks too, so that a revocation can end it. */
static ssize_t read_bytes(void *context, uint64_t position, char *out, size_t room)
{
    struct request *request = context;
    if (request_is_revoked(request))
        return MHD_CONTENT_READER_END_WITH_ERROR;
    struct bytes rest = bytes_after(request->answer.unsent, position);
    size_t size = MIN(room, rest.size);
    memcpy(out, rest.data, size);
    return (ssize_t)size;
}

/* libmicrohttpd 0.9.75 sends the last chunk of a stream even where there must be no body, and the
 * client would take that for the start of its next answer. So such an answer is never chunked: a
 * 304 gets a length, which clients ignore there, and after a HEAD the connection closes. */
static struct MHD_Response *create_stream_response(struct request *request)
{
    int64_t size = request->answer.stream_size;
    if (size == SIZE_UNKNOWN && request->answer.status == MHD_HTTP_NOT_MODIFIED)
        size = 0;
    struct MHD_Response *response =
        MHD_create_response_from_callback(size == SIZE_UNKNOWN ? MHD_SIZE_UNKNOWN : (uint64_t)size,
                                          STREAM_BLOCK_BYTES, read_stream, request, NULL);
    if (response && size == SIZE_UNKNOWN && request_method_is(request, "HEAD"))
        (void)MHD_set_response_options(response, MHD_RF_HTTP_VERSION_1_0_ONLY, MHD_RO_END);
    return response;
}

static struct MHD_Response *create_response(struct request *request)
{
    struct answer *answer = &request->answer;
    if (answer->kind == ANSWER_STREAM)
        return create_stream_response(request);
    if (answer->kind == ANSWER_FILE) {
        request->sent_bytes = answer->file.size;
        return MHD_create_response_from_callback((uint64_t)answer->file.size, FILE_BLOCK_BYTES,
                                                 read_file, request, NULL);
    }
    request->sent_bytes = (int64_t)answer->unsent.size;
    if (answer->unsent.size > FILE_BLOCK_BYTES)
        return MHD_create_response_from_callback(answer->unsent.size, FILE_BLOCK_BYTES, read_bytes,
                                                 request, NULL);
    return MHD_create_response_from_buffer(answer->unsent.size, (void *)answer->unsent.data,
                                           MHD_RESPMEM_PERSISTENT);
}

/* libmicrohttpd leaves out a header whose value has a line break. */
static void add_headers(struct MHD_Response *response, const struct answer *answer,
                        bool ends_connection)
{
    for (size_t i = 0; i < answer->headers.count; i += 2)
        (void)MHD_add_response_header(response, answer->headers.items[i],
                                      answer->headers.items[i + 1]);
    if (answer->media_type)
        (void)MHD_add_response_header(response, "Content-Type", answer->media_type);
    if (!answer->is_relayed && !MHD_get_response_header(response, "Cache-Control"))
        (void)MHD_add_response_header(response, "Cache-Control", "no-store");
    if (!answer->is_relayed)
        (void)MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (ends_connection)
        (void)MHD_add_response_header(response, "Connection", "close");
}

static enum MHD_Result answer_request(struct request *request)
{
    dispatch_end(request);
    if (request->is_taken_over)
        return MHD_NO;
    struct MHD_Response *response = create_response(request);
    if (!response)
        return MHD_NO;
    /* A draining replica still takes requests from the others, which must greet it first. */
    bool is_from_replica = request->mark.is_authentic && phase_now() < PHASE_STOPPING;
    add_headers(response, &request->answer, phase_now() >= PHASE_DRAINING && !is_from_replica);
    connection_await(request->connection, request->sent_bytes);
    enum MHD_Result queued =
        MHD_queue_response(request->transport, request->answer.status, response);
    MHD_destroy_response(response);
    return queued;
}

/* Receiving a request */

static int64_t declared_size(const struct request *request)
{
    const char *length = request_header(request, "Content-Length");
    int64_t size = 0;
    if (request_header(request, "Transfer-Encoding") || (length && !parse_integer(length, &size)))
        return SIZE_UNKNOWN;
    return size;
}

static struct request *new_request(struct MHD_Connection *transport, const char *method,
                                   const char *path)
{
    struct request *request = NEW(struct request);
    (void)snprintf(request->method, sizeof request->method, "%s", method);
    request->path = path;
    request->transport = transport;
    request->connection =
        MHD_get_connection_info(transport, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    request->declared_size = declared_size(request);
    request->started_at = now_us();
    return request;
}

/* Answering before the body is read closes the connection, so a refusal is only sent this early
 * when it saves the client a large upload. */
static enum MHD_Result take_headers(struct request *request)
{
    connection_pause(request->connection);
    dispatch_headers(request);
    request->body_unread =
        (request->refused || forwarding_is_refused(request)) &&
        (request->declared_size > SMALL_BODY_BYTES || request_header(request, "Expect"));
    if (request->body_unread)
        return answer_request(request);
    connection_await(request->connection, 0);
    return MHD_YES;
}

/* No answer can be sent in the middle of a body: a refused one is discarded to its end. */
static enum MHD_Result take_piece(struct request *request, struct bytes piece)
{
    connection_pause(request->connection);
    dispatch_piece(request, piece);
    connection_resume(request->connection, piece.size);
    request->received_bytes += (int64_t)piece.size;
    bool discarding = request->refused || !request->route || forwarding_is_refused(request);
    if (!discarding && request->route->is_interactive)
        request->connection->deadline = deadline_in_ms(INTERACTIVE_SILENCE_MS);
    return discarding && request->received_bytes > MAX_DISCARDED_BYTES ? MHD_NO : MHD_YES;
}

enum MHD_Result exchange_advance(void *unused, struct MHD_Connection *transport, const char *path,
                                 const char *method, const char *version, const char *piece,
                                 size_t *piece_size, void **state)
{
    (void)unused;
    (void)version;
    if (!*state) {
        *state = new_request(transport, method, path);
        return take_headers(*state);
    }
    if (!*piece_size)
        return answer_request(*state);
    struct bytes taken = {piece, *piece_size};
    *piece_size = 0;
    return take_piece(*state, taken);
}

/* Ending a request */

/* By nginx's convention, this means that the client left before it had an answer. */
enum { STATUS_CLIENT_LEFT = 499 };

static const char *const status_classes[] = {"2xx", "3xx", "4xx", "5xx", NULL};
/* These are in the order of enum error_kind. */
static const char *problem_codes[ERROR_UNAVAILABLE + 2];

__attribute__((constructor)) static void list_problem_codes(void)
{
    for (enum error_kind kind = 0; kind <= ERROR_UNAVAILABLE; kind++)
        problem_codes[kind] = problem_code_of(kind);
}

METRIC(requests, .name = "cordon_http_requests_total", .type = METRIC_COUNTER,
       .help = "Finished HTTP requests, by the class of their status.", .label = "status",
       .values = status_classes);
METRIC(refusals, .name = "cordon_http_refusals_total", .type = METRIC_COUNTER,
       .help = "Requests that were not carried out, by problem code.", .label = "code",
       .values = problem_codes);
METRIC(durations, .name = "cordon_http_request_duration_seconds", .type = METRIC_HISTOGRAM,
       .help = "From a request's headers to the end of its answer, waits and streams included.");

static const char *const port_results[] = {"relayed", "refused", NULL};
METRIC(port_requests, .name = "cordon_port_requests_total", .type = METRIC_COUNTER,
       .help = "Finished requests for sessions' ports, which no cordon_http_request metric counts.",
       .label = "result", .values = port_results);

static json_t *text_unless_empty(const char *text)
{
    return *text ? json_of_text(text) : NULL;
}

/* The line has the route's pattern, and never the path, the query or a refusal's detail: those can
 * quote a token, a key, code or a file's name. `delivered` is whether the whole answer was sent. */
static void log_request(const struct request *request, bool delivered)
{
    int64_t duration = now_us() - request->started_at;
    bool left = !request->answer.status || (request->refused && request->hung_up);
    int status = left ? STATUS_CLIENT_LEFT : (int)request->answer.status;
    const struct error *refusal = request->refused && !left ? &request->refusal : NULL;
    bool is_fault = refusal && refusal->kind == ERROR_INTERNAL;

    /* An app's errors and its WebSockets say nothing of the service's health. */
    if (host_is_a_port(request->host.kind)) {
        metric_add(&port_requests, refusal != NULL, 1);
    } else {
        metric_add(&requests, status / 100 - 2, 1);
        metric_observe(&durations, 0, duration);
        if (refusal)
            metric_add(&refusals, refusal->kind, 1);
    }

    /* clang-format off */
    log_fields(is_fault ? LOG_ERROR : LOG_INFO, "request", json_pack(
        "{s:o, s:s?, s:i, s:o, s:I, s:I, s:s, s:s*, s:o*, s:o*, s:s*, s:o*, s:o*}",
        "method", json_of_text(request->method),
        "route", request->route ? request->route->pattern : NULL,
        "status", status,
        "duration_ms", json_of_duration(duration),
        "bytes_in", (json_int_t)request->received_bytes,
        "bytes_out", (json_int_t)request->sent_bytes,
        "peer", request_client(request),
        "forwarded_to", request->forwarded_to,
        "owner", text_unless_empty(request->caller.owner),
        "id", text_unless_empty(request->logged_id),
        "problem", refusal ? problem_code_of(refusal->kind) : NULL,
        "cause", is_fault ? json_of_text(refusal->message) : NULL,
        "cut_short", delivered ? NULL : json_true()));
    /* clang-format on */
}

/* Closing a socket with unread input resets it, and a client that sends its whole body before it
 * reads would never see the answer. */
static void discard_input(struct connection *connection)
{
    (void)shutdown(connection->fd, SHUT_WR);
    for (int64_t total = 0; total < MAX_DISCARDED_BYTES;) {
        if (await_fd(connection->fd, POLLIN, NEVER) < 0)
            return;
        char scrap[STREAM_BLOCK_BYTES];
        ssize_t size = recv(connection->fd, scrap, sizeof scrap, MSG_DONTWAIT);
        if (size <= 0)
            return;
        total += size;
        connection_pause(connection);
        connection_resume(connection, (size_t)size);
    }
}

void exchange_complete(void *unused, struct MHD_Connection *transport, void **state,
                       enum MHD_RequestTerminationCode how)
{
    (void)unused;
    (void)transport;
    struct request *request = take_pointer(state);
    if (!request)
        return;
    struct connection *connection = request->connection;
    bool body_unread = request->body_unread;
    log_request(request, how == MHD_REQUEST_TERMINATED_COMPLETED_OK || request->is_taken_over);
    request_free(request);
    connection_end_answer(connection);
    if (body_unread)
        discard_input(connection);
}
