#include "api/compat/e2b/connect.h"

#include <arpa/inet.h>
#include <sys/param.h>

#include "api/http/server/body.h"
#include "base/json.h"
#include "base/text.h"

enum { FLAG_MESSAGE = 0, FLAG_END = 2, HEADER_SIZE = 1 + sizeof(uint32_t) };

size_t connect_frame_size(struct bytes start)
{
    uint32_t size = 0;
    if (start.size >= HEADER_SIZE)
        memcpy(&size, start.data + 1, sizeof size);
    return HEADER_SIZE + (size_t)ntohl(size);
}

int connect_unframe(struct bytes body, struct bytes *ret, struct error *err)
{
    if (body.size != connect_frame_size(body))
        return refuse(err, ERROR_INVALID_REQUEST,
                      "The body must be one Connect frame: a flag byte, a 4-byte length, and that "
                      "many bytes of JSON");
    if (body.data[0] != FLAG_MESSAGE)
        return refuse(err, ERROR_INVALID_REQUEST,
                      "The frame's flags must be 0: compression is not supported");
    *ret = bytes_after(body, HEADER_SIZE);
    return 0;
}

int connect_read_message(struct request *request, json_t **ret, struct error *err)
{
    struct bytes message = {0};
    int r = connect_unframe(buffer_bytes(&request->body), &message, err);
    if (r < 0)
        return r;
    buffer_drop_front(&request->body, request->body.size - message.size);
    return body_object(request, ret, err);
}

int connect_read_timeout(const struct request *request, int64_t *ret_ms, struct error *err)
{
    const char *header = request_header(request, "Connect-Timeout-Ms");
    int64_t ms = 0;
    if (header && (!parse_integer(header, &ms) || ms < 0))
        return refuse_field(err, "Connect-Timeout-Ms", "expected a number of milliseconds");
    *ret_ms = MIN(ms, INT32_MAX);
    return 0;
}

static void add_text_frame(struct buffer *out, char flag, struct bytes text)
{
    uint32_t size = htonl((uint32_t)text.size);
    buffer_add(out, &flag, 1);
    buffer_add(out, &size, sizeof size);
    buffer_add(out, text.data, text.size);
}

static void add_frame(struct buffer *out, char flag, json_t *content)
{
    auto_buffer struct buffer text = {0};
    json_add_to(&text, content, 0);
    json_decref(content);
    add_text_frame(out, flag, buffer_bytes(&text));
}

void connect_add_text(struct buffer *out, struct bytes text)
{
    add_text_frame(out, FLAG_MESSAGE, text);
}

void connect_add_message(struct buffer *out, json_t *message)
{
    add_frame(out, FLAG_MESSAGE, message);
}

static json_t *describe_error(const char *code, const char *message)
{
    return json_pack("{s:s, s:o}", "code", code, "message", json_of_text(message));
}

void connect_add_end(struct buffer *out, const char *code, const char *message)
{
    add_frame(out, FLAG_END,
              json_pack("{s:o*}", "error", code ? describe_error(code, message) : NULL));
}

int connect_respond_error(struct request *request, unsigned status, const char *code,
                          const char *message)
{
    const char *type = request_header(request, "Content-Type");
    if (!type || !bytes_start_with(bytes_of(type), CONNECT_STREAM_TYPE))
        return respond_json(request, status, describe_error(code, message));
    struct buffer frame = {0};
    connect_add_end(&frame, code, message);
    return respond_buffer(request, 200, CONNECT_STREAM_TYPE, &frame);
}
