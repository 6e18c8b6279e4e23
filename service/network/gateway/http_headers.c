#include "network/gateway/http_headers.h"

#include <ctype.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

bool is_http_token(struct bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!text.data[i] ||
            (!isalnum((unsigned char)text.data[i]) && !strchr("!#$%&'*+-.^_`|~", text.data[i])))
            return false;
    return text.size > 0;
}

bool is_header_value(struct bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if (iscntrl((unsigned char)text.data[i]) && text.data[i] != '\t')
            return false;
    return true;
}

void headers_add(struct strings *headers, struct bytes name, struct bytes value)
{
    value = bytes_trim(value);
    strings_add_owned(
        headers, xformat("%.*s: %.*s", (int)name.size, name.data, (int)value.size, value.data));
}

void headers_add_line(struct strings *headers, struct bytes line)
{
    bool is_folded = line.size && isblank((unsigned char)*line.data);
    line = bytes_trim(line);
    const char *colon = memchr(line.data, ':', line.size);
    if (!is_header_value(line))
        return;
    if (is_folded && headers->count) {
        auto_free char *start = headers->items[headers->count - 1];
        headers->items[headers->count - 1] = xformat("%s %.*s", start, (int)line.size, line.data);
    } else if (colon) {
        struct bytes name = {line.data, (size_t)(colon - line.data)};
        if (is_http_token(name))
            headers_add(headers, name, bytes_after(line, name.size + 1));
    }
}

struct bytes header_name(const char *header)
{
    return (struct bytes){header, strcspn(header, ":")};
}

const char *header_value(const char *header)
{
    return header + header_name(header).size + strlen(": ");
}

static bool is_word(struct bytes text, const char *word)
{
    return text.size == strlen(word) && !strncasecmp(text.data, word, text.size);
}

bool header_is(const char *header, const char *name)
{
    return is_word(header_name(header), name);
}

bool header_is_among(const char *header, const char *const *names)
{
    while (*names && !header_is(header, *names))
        names++;
    return *names;
}

const char *headers_get(const struct strings *headers, const char *name)
{
    for (size_t i = 0; i < headers->count; i++)
        if (header_is(headers->items[i], name))
            return header_value(headers->items[i]);
    return NULL;
}

bool headers_remove(struct strings *headers, const char *name)
{
    size_t count = headers->count;
    headers->count = 0;
    for (size_t i = 0; i < count; i++) {
        auto_free char *header = TAKE(headers->items[i]);
        if (!header_is(header, name))
            headers->items[headers->count++] = TAKE(header);
    }
    return headers->count < count;
}

bool headers_list(const struct strings *headers, const char *name, const char *word)
{
    for (size_t i = 0; i < headers->count; i++) {
        const char *rest =
            header_is(headers->items[i], name) ? header_value(headers->items[i]) : "";
        for (size_t size; *rest; rest += size + (rest[size] == ',')) {
            size = strcspn(rest, ",");
            if (is_word(bytes_trim((struct bytes){rest, size}), word))
                return true;
        }
    }
    return false;
}

bool headers_read_framing(const struct strings *headers, int64_t *ret_size)
{
    *ret_size = NO_BODY;
    for (size_t i = 0; i < headers->count; i++) {
        const char *header = headers->items[i], *value = header_value(header);
        bool is_length = header_is(header, "Content-Length");
        if (!is_length && !header_is(header, "Transfer-Encoding"))
            continue;
        int64_t size = UNKNOWN_SIZE;
        if (is_length ? !parse_integer(value, &size) || size < 0
                      : strcasecmp(value, "chunked") != 0)
            return false;
        if (*ret_size != NO_BODY)
            return false;
        *ret_size = size;
    }
    return true;
}

bool is_hop_header(const char *header)
{
    static const char *const names[] = {
        "Connection", "Content-Length", "HTTP2-Settings",    "Keep-Alive", "Proxy-Connection",
        "TE",         "Trailer",        "Transfer-Encoding", "Upgrade",    NULL,
    };
    return header_is_among(header, names);
}

void headers_write(const struct strings *headers, struct buffer *out)
{
    for (size_t i = 0; i < headers->count; i++)
        if (!is_hop_header(headers->items[i]))
            buffer_format(out, "%s\r\n", headers->items[i]);
}

void chunk_write(struct bytes piece, struct buffer *out)
{
    buffer_format(out, "%zx\r\n", piece.size);
    buffer_add(out, piece.data, piece.size);
    buffer_add_text(out, "\r\n");
}
