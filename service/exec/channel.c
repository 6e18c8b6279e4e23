#include "exec/channel.h"

#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "base/wire.h"

enum {
    CHUNK_BYTES = 32768,
    /* Past this the program is no longer listened to, so that a flood costs the server nothing. */
    MAX_READS = 20000,
    HEAD_BYTES = 256, /* A message's kind and ID are within this many bytes of its start. */
    TYPE_MAX_BYTES = 200,
    MESSAGE_MAX_BYTES = 8192,
};

#define MALFORMED "the message is malformed"

static const char *handle_error(struct channel *channel, struct wire_reader *fields)
{
    struct bytes type = utf8_prefix(wire_read(fields), TYPE_MAX_BYTES);
    struct bytes whole = wire_read(fields), message = utf8_prefix(whole, MESSAGE_MAX_BYTES);
    int64_t line = wire_read_integer(fields);
    struct bytes traceback = wire_read(fields);
    if (fields->broken)
        return MALFORMED;
    run_error_free(&channel->error);
    channel->error.exception = xmemdup(type.data, type.size);
    channel->error.line = line > 0 && line <= INT32_MAX ? (int)line : 0;
    buffer_add(&channel->error.message, message.data, message.size);
    buffer_free(&channel->whole_message);
    if (channel->whole_message_type && whole.size > message.size)
        buffer_add(&channel->whole_message, whole.data, whole.size);
    buffer_free(&channel->traceback);
    utf8_repair(&channel->traceback, traceback);
    return NULL;
}

static bool is_media_type(struct bytes type)
{
    return type.size <= TYPE_MAX_BYTES && bytes_contain(type, "/") &&
           strspn(type.data, "abcdefghijklmnopqrstuvwxyz0123456789/+.-") == type.size;
}

static bool is_binary(struct bytes type)
{
    return (bytes_start_with(type, "image/") && !bytes_end_with(type, "+xml")) ||
           bytes_equal(type, bytes_of("application/pdf"));
}

static const char *handle_result(struct channel *channel, struct wire_reader *fields)
{
    size_t size = fields->rest.size;
    if (json_array_size(channel->results) >= RESULTS_MAX ||
        channel->result_bytes + size > RESULTS_MAX_BYTES) {
        channel->results_dropped++;
        return "the job has no room for this result";
    }
    json_auto_t *forms = json_object();
    for (int i = 0; i < RESULT_MAX_FORMS && fields->rest.size; i++) {
        struct bytes type = wire_read(fields), content = wire_read(fields);
        if (!fields->broken && is_media_type(type))
            (void)json_object_set_new(forms, type.data,
                                      is_binary(type) ? json_of_base64(content)
                                                      : json_of_bytes(content));
    }
    if (fields->broken || !json_object_size(forms))
        return MALFORMED;
    channel->result_bytes += size;
    (void)json_array_append(channel->results, forms);
    if (!channel->was_cleared)
        buffer_add(&channel->result_offsets, &channel->printed, sizeof channel->printed);
    return NULL;
}

static const char *handle_clear(struct channel *channel,
                                __attribute__((unused)) struct wire_reader *fields)
{
    (void)json_array_clear(channel->results);
    channel->result_bytes = channel->results_dropped = 0;
    channel->was_cleared = true;
    return NULL;
}

static const char *handle_started(struct channel *channel,
                                  __attribute__((unused)) struct wire_reader *fields)
{
    channel->is_starting = false;
    return NULL;
}

json_t *read_variable_names(struct wire_reader *fields)
{
    json_t *names = json_array();
    while (fields->rest.size && !fields->broken && json_array_size(names) < VARIABLE_NAMES_MAX) {
        struct bytes name = utf8_prefix(bytes_of(wire_read_text(fields)), VARIABLE_NAME_MAX_BYTES);
        (void)json_array_append_new(names, json_of_bytes(name));
    }
    if (fields->rest.size && !fields->broken)
        (void)json_array_append_new(names, json_string("further variables"));
    return names;
}

static const char *handle_names(struct channel *channel, struct wire_reader *fields)
{
    json_decref(channel->names);
    channel->names = read_variable_names(fields);
    return NULL;
}

static const char *handle_done(struct channel *channel, struct wire_reader *fields)
{
    int64_t exit_code = wire_read_integer(fields);
    if (fields->broken)
        return MALFORMED;
    channel->exit_code = (int)(exit_code & 0xff);
    channel->is_done = true;
    if (channel->whole_message.size)
        (void)json_array_append_new(
            channel->results, json_pack("{s:o}", channel->whole_message_type,
                                        json_of_bytes(buffer_bytes(&channel->whole_message))));
    buffer_free(&channel->whole_message);
    return NULL;
}

/* These are all the messages that a program may send. */
static const struct message_kind {
    const char *name;
    /* It returns NULL, or the reason why the message is refused. */
    const char *(*handle)(struct channel *channel, struct wire_reader *fields);
    bool needs_interpreter;
} kinds[] = {
    {"result", handle_result},
    {"clear", handle_clear, .needs_interpreter = true},
    {"error", handle_error},
    {"started", handle_started, .needs_interpreter = true},
    {"names", handle_names, .needs_interpreter = true},
    {"done", handle_done, .needs_interpreter = true},
};

static const char *dispatch(struct channel *channel, struct bytes name, struct wire_reader *fields)
{
    for (const struct message_kind *kind = kinds; kind < kinds + COUNT_OF(kinds); kind++) {
        if (!bytes_equal(name, bytes_of(kind->name)))
            continue;
        if (kind->needs_interpreter && !channel->is_interpreter)
            return "only a session's interpreter may send this kind of message";
        return kind->handle(channel, fields);
    }
    return "the kind of message is unknown";
}

static void add_message(struct buffer *out, const char *kind, int64_t id, struct bytes fields)
{
    auto_buffer struct buffer message = {0};
    wire_add_text(&message, kind);
    wire_add_integer(&message, id);
    buffer_add(&message, fields.data, fields.size);
    wire_add(out, buffer_bytes(&message));
}

/* Of a message that is too large, `message` is only the start. */
static void handle_message(struct channel *channel, struct bytes message, bool is_too_large)
{
    struct wire_reader fields = {message};
    struct bytes kind = wire_read(&fields);
    int64_t id = wire_read_integer(&fields);
    if (fields.broken)
        return;
    if (is_too_large && bytes_equal(kind, bytes_of("result")))
        channel->results_dropped++;
    const char *refusal =
        is_too_large ? "the message is too large" : dispatch(channel, kind, &fields);
    if (!id)
        return;
    auto_buffer struct buffer answer = {0};
    if (refusal)
        wire_add_text(&answer, refusal);
    add_message(&channel->outgoing, refusal ? "refused" : "ok", id, buffer_bytes(&answer));
}

void channel_receive(struct channel *channel, struct bytes received)
{
    buffer_add(&channel->incoming, received.data, received.size);
    struct bytes rest = buffer_bytes(&channel->incoming);
    for (;;) {
        size_t skipped = MIN(channel->bytes_to_skip, rest.size);
        channel->bytes_to_skip -= skipped;
        rest = bytes_after(rest, skipped);

        size_t size = wire_field_size(rest);
        bool is_too_large = size > CHANNEL_MAX_BYTES;
        if (!size || rest.size < (is_too_large ? HEAD_BYTES : size))
            break;
        handle_message(channel,
                       is_too_large ? bytes_after(rest, sizeof(uint32_t))
                                    : wire_read(&(struct wire_reader){rest}),
                       is_too_large);
        channel->bytes_to_skip = size;
    }
    buffer_drop_front(&channel->incoming, channel->incoming.size - rest.size);
}

struct channel channel_to_interpreter(int socket)
{
    return (struct channel){.socket = socket, .listener = -1, .is_interpreter = true};
}

struct channel channel_from_listener(int listener)
{
    return (struct channel){.socket = -1, .listener = listener};
}

static void disconnect(struct channel *channel)
{
    /* An interpreter that has been sent half a message could not find the start of the next one. It
     * sees the end of the stream instead, and exits. */
    if (channel->is_interpreter && channel->outgoing.size)
        (void)shutdown(channel->socket, SHUT_WR);
    if (!channel->is_interpreter)
        close_fd(&channel->socket);
    channel->socket = -1;
    channel->bytes_to_skip = 0;
    buffer_free(&channel->incoming);
    buffer_free(&channel->outgoing);
}

void channel_close(struct channel *channel)
{
    disconnect(channel);
    buffer_free(&channel->result_offsets);
    buffer_free(&channel->traceback);
    buffer_free(&channel->whole_message);
    run_error_free(&channel->error);
    json_decref(TAKE(channel->names));
}

/* A program that has gone loses its answers, but what it sent before is still read. */
static int flush(struct channel *channel)
{
    struct buffer *out = &channel->outgoing;
    ssize_t sent = send(channel->socket, out->data, out->size, MSG_DONTWAIT | MSG_NOSIGNAL);
    int r = sent < 0 ? -errno : 0;
    if (r != -EAGAIN)
        buffer_drop_front(out, r < 0 ? out->size : (size_t)sent);
    return r;
}

int channel_send(struct channel *channel, const char *kind, int64_t id, struct bytes fields,
                 const struct fds *fds)
{
    struct buffer *out = &channel->outgoing;
    if (out->size + HEAD_BYTES + fields.size > CHANNEL_MAX_BYTES)
        return -EMSGSIZE;
    if (fds && out->size)
        return -EAGAIN; /* Descriptors are only borrowed, so they cannot wait their turn. */
    add_message(out, kind, id, fields);
    if (fds) {
        /* The kernel sends so few bytes either whole or not at all. */
        int r = packet_send(channel->socket, out->data, sizeof(uint32_t), fds, MSG_DONTWAIT);
        buffer_drop_front(out, r < 0 ? out->size : sizeof(uint32_t));
        if (r < 0)
            return r;
    }
    int r = flush(channel);
    return r == -EAGAIN ? 0 : r;
}

struct pollfd channel_event(const struct channel *channel)
{
    return (struct pollfd){channel->socket < 0 ? channel->listener : channel->socket,
                           channel->outgoing.size ? POLLOUT : POLLIN};
}

bool channel_serve(struct channel *channel)
{
    if (channel->outgoing.size)
        return flush(channel) != -EAGAIN;
    if (++channel->reads > MAX_READS) {
        disconnect(channel);
        (void)shutdown(channel->listener, SHUT_RDWR); /* Senders would otherwise wait for ever. */
        channel->listener = -1;
    }
    if (channel->socket < 0 && channel->listener >= 0)
        channel->socket = accept4(channel->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (channel->socket < 0)
        return false;
    char chunk[CHUNK_BYTES];
    ssize_t got = read(channel->socket, chunk, sizeof chunk);
    if (got < 0 && errno == EAGAIN)
        return false;
    if (got > 0)
        channel_receive(channel, (struct bytes){chunk, (size_t)got});
    else
        disconnect(channel);
    return true;
}
