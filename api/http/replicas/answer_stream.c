#include "api/http/replicas/answer_stream.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "network/gateway/http_headers.h"

enum { MAX_HEAD_BYTES = 64 << 10, MAX_CHUNK_DIGITS = 8, STATUS_DIGITS = 3 };

/* Takes the text before `end` off the front of `rest`. It returns false if that has not come. */
static bool take_until(struct bytes *rest, const char *end, struct bytes *ret)
{
    const char *found = memmem(rest->data, rest->size, end, strlen(end));
    if (!found)
        return false;
    *ret = (struct bytes){rest->data, (size_t)(found - rest->data)};
    *rest = bytes_after(*rest, ret->size + strlen(end));
    return true;
}

static int read_status(struct bytes head)
{
    size_t start = strlen("HTTP/1.1 ");
    if (!bytes_start_with(head, "HTTP/1.") || head.size < start + STATUS_DIGITS)
        return 0;
    int status = 0;
    for (size_t i = start; i < start + STATUS_DIGITS; i++) {
        if (!isdigit((unsigned char)head.data[i]))
            return 0;
        status = status * 10 + head.data[i] - '0';
    }
    return status;
}

/* Each step returns 1 if it took something from `rest`, 0 if it needs more, or -EPROTO. */

static int take_head(struct answer_stream *stream, struct bytes *rest, struct answer_reader *answer)
{
    struct bytes head, line;
    if (!take_until(rest, "\r\n\r\n", &head))
        return 0;
    int status = read_status(head);
    if (status == 100)
        return 1;
    head.size += strlen("\r\n");
    (void)take_until(&head, "\r\n", &line);
    while (take_until(&head, "\r\n", &line))
        headers_add_line(&answer->headers, line);
    if ((status != 101 && (status < 200 || status > 599)) ||
        !headers_read_framing(&answer->headers, &answer->body_size))
        return -EPROTO;

    answer->status = status;
    stream->left = answer->body_size;
    if (status == 101 || answer->body_size == NO_BODY)
        stream->place = IN_REST;
    else
        stream->place = answer->body_size == UNKNOWN_SIZE ? AT_CHUNK_SIZE : IN_BODY;
    answer->has_ended = status != 101 && (stream->is_for_head || status == 204 || status == 304 ||
                                          !answer->body_size);
    return 1;
}

static int take_chunk_line(struct answer_stream *stream, struct bytes *rest,
                           struct answer_reader *answer)
{
    struct bytes line;
    if (!take_until(rest, "\r\n", &line))
        return 0;
    if (stream->place != AT_CHUNK_SIZE) {
        answer->has_ended = stream->place == AT_LAST_LINE && !line.size;
        stream->place = AT_CHUNK_SIZE;
        return line.size ? -EPROTO : 1;
    }
    if (!line.size || line.size > MAX_CHUNK_DIGITS ||
        strspn(line.data, "0123456789abcdefABCDEF") != line.size)
        return -EPROTO;
    stream->left = strtoll(line.data, NULL, 16);
    stream->place = stream->left ? IN_CHUNK : AT_LAST_LINE;
    return 1;
}

static int take_content(struct answer_stream *stream, struct bytes *rest,
                        struct answer_reader *answer, struct buffer *body)
{
    size_t size = stream->place == IN_REST ? rest->size : MIN(rest->size, (size_t)stream->left);
    buffer_add(body, rest->data, size);
    *rest = bytes_after(*rest, size);
    if (stream->place == IN_REST || (stream->left -= (int64_t)size))
        return 1;
    answer->has_ended = stream->place == IN_BODY;
    stream->place = AT_CHUNK_END;
    return 1;
}

int answer_stream_take(struct answer_stream *stream, struct buffer *input,
                       struct answer_reader *answer, struct buffer *body)
{
    struct bytes rest = buffer_bytes(input);
    size_t body_size = body->size;
    bool took_head = false;
    int r = 1;
    while (r > 0 && rest.size && !answer->has_ended) {
        if (stream->place == AT_HEAD)
            took_head |= (r = take_head(stream, &rest, answer)) > 0;
        else if (stream->place == IN_CHUNK || stream->place == IN_BODY || stream->place == IN_REST)
            r = take_content(stream, &rest, answer, body);
        else
            r = take_chunk_line(stream, &rest, answer);
    }
    if (r < 0 || (!r && rest.size > MAX_HEAD_BYTES))
        return -EPROTO;
    if (input->size)
        buffer_drop_front(input, input->size - rest.size);
    return took_head || body->size > body_size || answer->has_ended;
}
