/* Carries messages from standard input to the service's /mcp, many at once, and prints the
 * responses. It adds what the HTTP transport needs and stdio lacks: the headers, and closing a
 * request to cancel it. */
#include "api/compat/mcp/stdio/bridge.h"
#include "api/compat/mcp/message.h"
#include "api/http/server/body.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/io.h"
#include "base/json.h"
#include "base/json_text.h"
#include "base/log.h"
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

enum { CANCEL_WAIT_MS = 1000 };

/* A message or a batch that has been sent, and not yet answered. */
struct post {
    struct transfer transfer;
    json_t *json;
    struct mcp_message message; /* It is empty for a batch. */
    struct buffer body;
    struct post *next;
};

struct relay {
    const struct upstream *upstream;
    CURLM *multi;
    struct post *pending;
    char client[ID_SIZE]; /* The service matches cancellations to calls by this. */
    char *version;        /* This is what `initialize` agreed on, or NULL. */
    bool output_is_closed;
};

static void relay_init(struct relay *relay, const struct upstream *upstream)
{
    *relay = (struct relay){upstream, curl_multi_init()};
    new_id("mcp", relay->client);
}

/* This closes its connection, if the answer has not come. */
static void drop(struct relay *relay, struct post *post)
{
    struct post **link = &relay->pending;
    while (*link && *link != post)
        link = &(*link)->next;
    if (*link)
        *link = post->next;
    (void)curl_multi_remove_handle(relay->multi, post->transfer.curl);
    transfer_free(&post->transfer);
    buffer_free(&post->body);
    json_decref(post->json);
    free(post);
}

static void relay_free(struct relay *relay)
{
    while (relay->pending)
        drop(relay, relay->pending);
    (void)curl_multi_cleanup(relay->multi);
    free(relay->version);
}

/* Takes over a response. */
static void relay_print(struct relay *relay, json_t *response)
{
    auto_buffer struct buffer line = {0};
    json_add_to(&line, response, 0);
    json_decref(response);
    buffer_add_text(&line, "\n");
    if (write_all(STDOUT_FILENO, buffer_bytes(&line)) < 0)
        relay->output_is_closed = true;
}

static void add_encoded_header(struct post *post, const char *name, struct bytes text)
{
    auto_buffer struct buffer value = {0};
    mcp_header_encode(&value, text);
    transfer_add_header(&post->transfer, name, value.data);
}

static void add_headers(const struct relay *relay, struct post *post)
{
    struct transfer *transfer = &post->transfer;
    const struct mcp_message *message = &post->message;
    const char *version = message->is_stateless
                              ? json_string_value(mcp_message_meta(message, META_VERSION))
                              : relay->version;
    transfer_add_header(transfer, "Content-Type", "application/json");
    transfer_add_header(transfer, "Accept", "application/json, text/event-stream");
    if (version)
        transfer_add_header(transfer, "MCP-Protocol-Version", version);
    if (!message->is_stateless) {
        transfer_add_header(transfer, CLIENT_HEADER, relay->client);
        return;
    }
    add_encoded_header(post, "Mcp-Method", bytes_of(message->method));
    if (mcp_message_is(message, "tools/call"))
        add_encoded_header(post, "Mcp-Name", json_bytes(json_member(message->params, "name")));
}

static void send_post(struct relay *relay, json_t *json, const struct mcp_message *message)
{
    struct post *post = NEW(struct post);
    *post = (struct post){.json = json_incref(json), .message = *message, .next = relay->pending};
    relay->pending = post;
    json_add_to(&post->body, json, 0);
    transfer_init(&post->transfer, relay->upstream, "/mcp");
    add_headers(relay, post);
    CURL *curl = post->transfer.curl;
    (void)curl_easy_setopt(curl, CURLOPT_POSTFIELDS, post->body.data);
    (void)curl_easy_setopt(curl, CURLOPT_PRIVATE, post);
    (void)curl_multi_add_handle(relay->multi, curl);
}

static struct post *find_request(const struct relay *relay, const json_t *id)
{
    struct post *post = relay->pending;
    while (post && !json_equal(post->message.id, id))
        post = post->next;
    return post;
}

/* Takes over a message or a batch. */
static void forward(struct relay *relay, json_t *taken)
{
    json_auto_t *json = taken;
    struct mcp_message message = {0};
    json_t *refusal = json_is_array(json) ? NULL : mcp_message_read(json, &message);
    if (refusal) {
        relay_print(relay, refusal);
        return;
    }
    const json_t *cancelled = mcp_message_cancels(&message);
    struct post *target = cancelled ? find_request(relay, cancelled) : NULL;
    bool closing_cancels = target && target->message.is_stateless;
    if (target)
        drop(relay, target);
    if (!closing_cancels)
        send_post(relay, json, &message);
}

/* Forwards one line of the client's. */
static void relay_send(struct relay *relay, struct bytes line)
{
    json_t *json = NULL;
    int64_t tree_bytes = 0;
    struct error err;
    if (json_text_measure(line, &tree_bytes, &err) < 0 || json_text_parse(line, &json, &err) < 0)
        relay_print(relay, rpc_error(NULL, RPC_BAD_JSON, "%s", err.message));
    else
        forward(relay, json);
}

/* `answer` is NULL, or what came in place of a response. */
static char *describe_failure(const struct relay *relay, const struct post *post, CURLcode result,
                              const json_t *answer)
{
    const struct transfer *transfer = &post->transfer;
    const char *url = relay->upstream->url;
    const char *reason = json_text_member(json_member(answer, "error"), "message");
    long status = transfer_status(transfer);
    if (result != CURLE_OK)
        return xformat("Cannot reach Cordon at %s: %s", url,
                       transfer->failure[0] ? transfer->failure : curl_easy_strerror(result));
    if (status == 401)
        return xformat("Cordon at %s needs a valid key in CORDON_API_KEY", url);
    return xformat("%s answered %ld: %s", url, status, reason ? reason : "is this Cordon's URL?");
}

/* Each request that was sent gets an error with its own id, or its client would wait for ever. */
static void report_failure(struct relay *relay, const struct post *post, const char *reason)
{
    log_warning("%s", reason);
    if (post->message.id)
        relay_print(relay, rpc_error(post->message.id, RPC_SERVER_FAULT, "%s", reason));
    json_auto_t *errors = json_array();
    for (size_t i = 0; i < json_array_size(post->json); i++) {
        struct mcp_message message;
        json_decref(mcp_message_read(json_array_get(post->json, i), &message));
        if (message.id)
            (void)json_array_append_new(errors,
                                        rpc_error(message.id, RPC_SERVER_FAULT, "%s", reason));
    }
    if (json_array_size(errors))
        relay_print(relay, json_incref(errors));
}

static bool is_response(const struct post *post, const json_t *answer)
{
    if (!json_is_array(post->json))
        return json_member(answer, "jsonrpc") &&
               json_equal(json_member(answer, "id"), post->message.id);
    return json_is_array(answer) ||
           (transfer_status(&post->transfer) == 400 && json_member(answer, "jsonrpc"));
}

static void note_version(struct relay *relay, const json_t *response)
{
    const char *version = json_text_member(json_member(response, "result"), "protocolVersion");
    if (!version)
        return;
    free(relay->version);
    relay->version = xstrdup(version);
}

static void finish(struct relay *relay, struct post *post, CURLcode result)
{
    struct bytes text = buffer_bytes(&post->transfer.answer);
    json_auto_t *answer = json_loadb(text.data, text.size, JSON_ALLOW_NUL, NULL);
    bool succeeded = result == CURLE_OK && transfer_status(&post->transfer) / 100 == 2;
    if (is_response(post, answer)) {
        if (mcp_message_is(&post->message, "initialize"))
            note_version(relay, answer);
        relay_print(relay, json_incref(answer));
    } else if (!succeeded || post->message.id) {
        auto_free char *reason = describe_failure(relay, post, result, answer);
        report_failure(relay, post, reason);
    }
    drop(relay, post);
}

/* Does what can be done without waiting. */
static void relay_advance(struct relay *relay)
{
    int count = 0;
    (void)curl_multi_perform(relay->multi, &count);
    for (const CURLMsg *done; (done = curl_multi_info_read(relay->multi, &count));) {
        void *post = NULL;
        (void)curl_easy_getinfo(done->easy_handle, CURLINFO_PRIVATE, &post);
        finish(relay, post, done->data.result);
    }
}

/* Cancels every request, and takes a moment at most to tell the service. */
static void relay_cancel_all(struct relay *relay)
{
    for (struct post *post = relay->pending, *next; post; post = next) {
        next = post->next;
        if (post->message.id)
            forward(relay,
                    json_pack("{s:s, s:s, s:{s:O}}", "jsonrpc", "2.0", "method",
                              "notifications/cancelled", "params", "requestId", post->message.id));
    }
    int64_t deadline = deadline_in_ms(CANCEL_WAIT_MS);
    while (relay->pending && now_us() < deadline) {
        (void)curl_multi_poll(relay->multi, NULL, 0, ms_until(deadline), NULL);
        relay_advance(relay);
    }
}

enum { PIECE_BYTES = 65536 };

struct bridge {
    struct relay relay;
    struct buffer line;
    bool line_is_too_long, input_has_ended;
};

static void free_bridge(struct bridge *bridge)
{
    relay_free(&bridge->relay);
    buffer_free(&bridge->line);
}

static void end_line(struct bridge *bridge)
{
    struct bytes line = buffer_bytes(&bridge->line);
    if (bridge->line_is_too_long)
        relay_print(&bridge->relay, rpc_error(NULL, RPC_BAD_MESSAGE, "A message is at most %d MiB",
                                              BODY_MAX_BYTES >> 20));
    else if (strspn(line.data, " \t\r") < line.size)
        relay_send(&bridge->relay, line);
    buffer_free(&bridge->line);
    bridge->line_is_too_long = false;
}

static void take_input(struct bridge *bridge, struct bytes rest)
{
    while (rest.size) {
        const char *newline = memchr(rest.data, '\n', rest.size);
        size_t size = newline ? (size_t)(newline - rest.data) : rest.size;
        /* A line that is only somewhat too long is left to the service, and so refused by its id.
         */
        if (bridge->line.size + size > 2 * (size_t)BODY_MAX_BYTES)
            bridge->line_is_too_long = true;
        else
            buffer_add(&bridge->line, rest.data, size);
        if (newline)
            end_line(bridge);
        rest = bytes_after(rest, newline ? size + 1 : size);
    }
}

static void read_input(struct bridge *bridge)
{
    char piece[PIECE_BYTES];
    ssize_t got = read(STDIN_FILENO, piece, sizeof piece);
    if (got > 0) {
        take_input(bridge, (struct bytes){piece, (size_t)got});
    } else if (!got || (errno != EAGAIN && errno != EINTR)) {
        end_line(bridge);
        bridge->input_has_ended = true;
    }
}

static bool has_event(int fd, short events)
{
    return poll(&(struct pollfd){fd, events}, 1, 0) > 0;
}

static int catch_stopping_signals(void)
{
    sigset_t stopping;
    (void)sigemptyset(&stopping);
    (void)sigaddset(&stopping, SIGTERM);
    (void)sigaddset(&stopping, SIGINT);
    (void)sigaddset(&stopping, SIGHUP);
    (void)pthread_sigmask(SIG_BLOCK, &stopping, NULL);
    return signalfd(-1, &stopping, SFD_CLOEXEC);
}

/* Not every libcurl reports a pipe's end in `revents`, so has_event() is asked afterwards. A
 * closed output ends the wait too, though nothing is asked of it. */
static void await_events(const struct bridge *bridge, int signals, int log)
{
    struct curl_waitfd sources[] = {
        {bridge->input_has_ended ? -1 : STDIN_FILENO, CURL_WAIT_POLLIN},
        {signals, CURL_WAIT_POLLIN},
        {log, CURL_WAIT_POLLIN},
        {STDOUT_FILENO},
    };
    (void)curl_multi_poll(bridge->relay.multi, sources, COUNT_OF(sources), INT_MAX, NULL);
}

int bridge_run(const struct upstream *upstream, const struct own_service *own, struct error *err)
{
    auto_close int signals = catch_stopping_signals();
    if (signals < 0)
        return fail(err, errno, "cannot wait for signals: %m");
    __attribute__((cleanup(free_bridge))) struct bridge bridge = {0};
    relay_init(&bridge.relay, upstream);

    while (!bridge.input_has_ended || bridge.relay.pending) {
        await_events(&bridge, signals, own->log_fd);
        if (has_event(signals, POLLIN) || has_event(STDOUT_FILENO, 0) ||
            bridge.relay.output_is_closed)
            break;
        if (!bridge.input_has_ended && has_event(STDIN_FILENO, POLLIN))
            read_input(&bridge);
        relay_advance(&bridge.relay);
        if (has_event(own->log_fd, POLLIN) && !own_service_relay_log(own, NULL))
            return fail(err, EPIPE, "the service has ended");
    }
    relay_cancel_all(&bridge.relay);
    return 0;
}
