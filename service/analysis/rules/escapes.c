#include "analysis/rules/escapes.h"

#include <nettle/base16.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "analysis/rules/value.h"
#include "base/codec.h"

void add_code_point(struct buffer *out, unsigned long code_point)
{
    /* The rules only match ASCII, and the lowest codes are reserved for HOLE and ITEM. */
    char character =
        code_point > (unsigned char)*ITEM && code_point < 0x80 ? (char)code_point : *HOLE;
    buffer_add(out, &character, 1);
}

static const char *add_numbered(struct buffer *out, const char *at, size_t max_digits, int base)
{
    const char *allowed = base == 8 ? "01234567" : "0123456789abcdefABCDEF";
    char digits[16] = {0};
    for (size_t i = 0; i < max_digits && *at && strchr(allowed, *at); i++)
        digits[i] = *at++;
    add_code_point(out, strtoul(digits, NULL, base));
    return at;
}

const char *add_unescaped(struct buffer *out, const char *at)
{
    if (*at != '\\' || !at[1]) {
        buffer_add(out, *at == *ITEM ? HOLE : at, 1);
        return at + 1;
    }
    at++;
    if (*at >= '0' && *at <= '7')
        return add_numbered(out, at, 3, 8);
    if (*at == 'u' && at[1] == '{') {
        at = add_numbered(out, at + 2, 8, 16);
        return at + (*at == '}');
    }
    if (strchr("xuU", *at))
        return add_numbered(out, at + 1, *at == 'x' ? 2 : *at == 'u' ? 4 : 8, 16);
    static const char letters[] = "ntr", controls[] = "\n\t\r";
    const char *letter = strchr(letters, *at);
    if (*at != '\n')
        buffer_add(out, letter ? &controls[letter - letters] : at, 1);
    return at + 1;
}

bool add_from_base64(struct buffer *out, const char *text)
{
    /* Decoders differ on padding and on the alphabet, so take what any of them would. */
    auto_buffer struct buffer canonical = {0};
    for (; *text; text++)
        if (!strchr("= \r\n", *text))
            buffer_add(&canonical, *text == '-' ? "+" : *text == '_' ? "/" : text, 1);
    while (canonical.size % 4)
        buffer_add_text(&canonical, "=");
    return base64_parse(out, buffer_bytes(&canonical));
}

bool add_from_hex(struct buffer *out, const char *text)
{
    struct base16_decode_ctx state;
    base16_decode_init(&state);
    size_t length = strlen(text), size = BASE16_DECODE_LENGTH(length);
    uint8_t *decoded = (uint8_t *)buffer_reserve(out, size);
    bool valid = base16_decode_update(&state, &size, decoded, length, text);
    buffer_resize(out, out->size + (valid ? size : 0));
    return valid;
}

bool add_inflated(struct buffer *out, struct bytes data)
{
    enum { MAX_INFLATED_SIZE = 1 << 20, ANY_HEADER = 32, DEFLATE_BEST_RATIO = 1032 };
    z_stream stream = {.next_in = (const Bytef *)data.data, .avail_in = (uInt)data.size};
    if (inflateInit2(&stream, MAX_WBITS | ANY_HEADER) != Z_OK)
        return false;
    stream.avail_out = data.size < MAX_INFLATED_SIZE / DEFLATE_BEST_RATIO
                           ? data.size * DEFLATE_BEST_RATIO
                           : MAX_INFLATED_SIZE;
    stream.next_out = (Bytef *)buffer_reserve(out, stream.avail_out);
    bool whole = inflate(&stream, Z_FINISH) == Z_STREAM_END;
    buffer_resize(out, out->size + (whole ? stream.total_out : 0));
    (void)inflateEnd(&stream);
    return whole;
}

void add_reversed(struct buffer *out, struct bytes text)
{
    while (text.size)
        buffer_add(out, &text.data[--text.size], 1);
}
