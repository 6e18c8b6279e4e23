#include "network/gateway/mask.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"

/* The base64 of a shorter value would turn up by chance in innocent text. */
enum { MIN_BASE64_VALUE = 8 };

void mask_add(struct mask *mask, struct bytes from, struct bytes to)
{
    auto_free char *text = xmemdup(from.data, from.size);
    if (!from.size || strings_contain(&mask->from, text))
        return;
    strings_add_owned(&mask->from, TAKE(text));
    strings_add_owned(&mask->to, xmemdup(to.data, to.size));
    mask->longest = MAX(mask->longest, from.size);
}

/* Letters, digits and the bytes in `plain` stay as they are. */
static void add_percent_encoded(struct mask *mask, const char *value, const char *plain,
                                const char *placeholder)
{
    auto_buffer struct buffer encoded = {0};
    for (const unsigned char *byte = (const unsigned char *)value; *byte; byte++)
        buffer_format(&encoded, isalnum(*byte) || strchr(plain, *byte) ? "%c" : "%%%02X", *byte);
    mask_add(mask, buffer_bytes(&encoded), bytes_of(placeholder));
}

static void add_escaped(struct mask *mask, const char *value, const char *special,
                        const char *placeholder)
{
    auto_buffer struct buffer escaped = {0};
    for (const char *byte = value; *byte; byte++)
        buffer_format(&escaped, strchr(special, *byte) ? "\\%c" : "%c", *byte);
    mask_add(mask, buffer_bytes(&escaped), bytes_of(placeholder));
}

/* Returns the characters of base64 that `text` alone decides, when `shift` bytes come before it. */
static struct bytes base64_core(const char *text, size_t shift, struct buffer *storage)
{
    auto_free char *shifted = xformat("%*s%s", (int)shift, "", text);
    base64_add(storage, bytes_of(shifted));
    size_t first = (shift * 8 + 5) / 6, end = strlen(shifted) * 8 / 6;
    return (struct bytes){storage->data + first, end - first};
}

void mask_add_secret(struct mask *mask, const char *value, const char *placeholder)
{
    mask_add(mask, bytes_of(value), bytes_of(placeholder));
    add_escaped(mask, value, "\"\\", placeholder);
    add_escaped(mask, value, "\"\\/", placeholder);
    add_percent_encoded(mask, value, "-._~", placeholder);
    add_percent_encoded(mask, value, "-._~/", placeholder);
    for (size_t shift = 0; shift < 3 && strlen(value) >= MIN_BASE64_VALUE; shift++) {
        auto_buffer struct buffer from = {0};
        auto_buffer struct buffer to = {0};
        mask_add(mask, base64_core(value, shift, &from), base64_core(placeholder, shift, &to));
    }
}

void mask_free(struct mask *mask)
{
    strings_free(&mask->from);
    strings_free(&mask->to);
    buffer_free(&mask->held);
}

static size_t find_from(struct bytes held, size_t start, const char *text)
{
    const char *found = memmem(held.data + start, held.size - start, text, strlen(text));
    return found ? (size_t)(found - held.data) : held.size;
}

/* Passes on the first `limit` bytes, and the rest of any text that starts among them. */
static void release(struct mask *mask, size_t limit, struct buffer *out)
{
    struct bytes held = buffer_bytes(&mask->held);
    char **texts = mask->from.items;
    /* Each text's next place is remembered, so that no stretch is searched twice for it. */
    auto_free size_t *next = xcalloc(mask->from.count, sizeof *next);
    size_t done = 0;
    while (done < limit) {
        size_t start = limit, chosen = SIZE_MAX;
        for (size_t i = 0; i < mask->from.count; i++) {
            if (!done || next[i] < done)
                next[i] = find_from(held, done, texts[i]);
            if (next[i] < start || (next[i] == start && chosen != SIZE_MAX &&
                                    strlen(texts[i]) > strlen(texts[chosen]))) {
                start = next[i];
                chosen = i;
            }
        }
        buffer_add(out, held.data + done, start - done);
        done = start;
        if (chosen != SIZE_MAX) {
            buffer_add_text(out, mask->to.items[chosen]);
            done += strlen(texts[chosen]);
        }
    }
    buffer_drop_front(&mask->held, done);
}

void mask_write(struct mask *mask, struct bytes piece, struct buffer *out)
{
    buffer_add(&mask->held, piece.data, piece.size);
    /* No text goes on past a line break, so an event or a line of JSON is never delayed. */
    size_t limit = mask->held.size;
    while (limit && mask->held.size - limit + 1 < mask->longest &&
           mask->held.data[limit - 1] != '\n')
        limit--;
    release(mask, limit, out);
}

static bool may_start_a_text(const struct mask *mask, struct bytes end)
{
    for (size_t i = 0; i < mask->from.count; i++)
        if (!strncmp(mask->from.items[i], end.data, end.size) &&
            strlen(mask->from.items[i]) > end.size)
            return true;
    return false;
}

void mask_pause(struct mask *mask, struct buffer *out)
{
    struct bytes held = buffer_bytes(&mask->held);
    size_t limit = 0;
    while (limit < held.size && !may_start_a_text(mask, bytes_after(held, limit)))
        limit++;
    release(mask, limit, out);
}

void mask_end(struct mask *mask, struct buffer *out)
{
    release(mask, mask->held.size, out);
}

char *mask_text(struct mask *mask, struct bytes text)
{
    struct buffer masked = {0};
    buffer_add(&mask->held, text.data, text.size);
    mask_end(mask, &masked);
    return buffer_take(&masked);
}
