#include "base/codec.h"

#include <errno.h>
#include <nettle/base16.h>
#include <nettle/base64.h>
#include <nettle/memops.h>
#include <stdlib.h>
#include <sys/random.h>

static void digest_as_hex(struct sha256_ctx *state, char hex[SHA256_HEX_SIZE])
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_digest(state, sizeof digest, digest);
    base16_encode_update(hex, sizeof digest, digest);
    hex[SHA256_HEX_SIZE - 1] = '\0';
}

void sha256_hex(struct bytes data, char hex[SHA256_HEX_SIZE])
{
    struct sha256_ctx state;
    sha256_init(&state);
    sha256_update(&state, data.size, (const uint8_t *)data.data);
    digest_as_hex(&state, hex);
}

void fingerprint_begin(struct fingerprint *fingerprint)
{
    sha256_init(&fingerprint->state);
}

void fingerprint_add(struct fingerprint *fingerprint, struct bytes part)
{
    uint64_t size = part.size;
    sha256_update(&fingerprint->state, sizeof size, (const uint8_t *)&size);
    sha256_update(&fingerprint->state, part.size, (const uint8_t *)part.data);
}

void fingerprint_add_strings(struct fingerprint *fingerprint, const struct strings *list)
{
    fingerprint_add(fingerprint, (struct bytes){(const char *)&list->count, sizeof list->count});
    for (size_t i = 0; i < list->count; i++)
        fingerprint_add(fingerprint, bytes_of(list->items[i]));
}

void fingerprint_end(struct fingerprint *fingerprint, char hex[SHA256_HEX_SIZE])
{
    digest_as_hex(&fingerprint->state, hex);
}

void base64_add(struct buffer *out, struct bytes data)
{
    size_t size = BASE64_ENCODE_RAW_LENGTH(data.size);
    base64_encode_raw(buffer_reserve(out, size), data.size, (const uint8_t *)data.data);
    buffer_resize(out, out->size + size);
}

bool base64_parse(struct buffer *out, struct bytes text)
{
    struct base64_decode_ctx state;
    base64_decode_init(&state);
    size_t size = BASE64_DECODE_LENGTH(text.size);
    uint8_t *decoded = (uint8_t *)buffer_reserve(out, size);
    bool valid = base64_decode_update(&state, &size, decoded, text.size, text.data) &&
                 base64_decode_final(&state);
    buffer_resize(out, out->size + (valid ? size : 0));
    return valid;
}

void random_hex(char *out, size_t digits)
{
    for (size_t filled = 0; filled < digits;) {
        ssize_t got = getrandom(out + filled, digits - filled, 0);
        if (got < 0 && errno != EINTR)
            abort(); /* A guessable token would be worse than no service. */
        filled += got > 0 ? (size_t)got : 0;
    }
    for (size_t i = 0; i < digits; i++)
        out[i] = "0123456789abcdef"[out[i] & 15];
    out[digits] = '\0';
}

bool secrets_equal(const char *left, const char *right)
{
    size_t size = strlen(left);
    return size == strlen(right) && memeql_sec(left, right, size);
}
