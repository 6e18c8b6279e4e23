#include "base/buffer.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/alloc.h"

bool bytes_equal(struct bytes left, struct bytes right)
{
    return left.size == right.size && (!left.size || !memcmp(left.data, right.data, left.size));
}

bool bytes_start_with(struct bytes bytes, const char *prefix)
{
    size_t size = strlen(prefix);
    return bytes.size >= size && bytes_equal((struct bytes){bytes.data, size}, bytes_of(prefix));
}

bool bytes_end_with(struct bytes bytes, const char *suffix)
{
    size_t size = strlen(suffix);
    return bytes.size >= size &&
           bytes_equal(bytes_after(bytes, bytes.size - size), bytes_of(suffix));
}

bool bytes_contain(struct bytes bytes, const char *part)
{
    return bytes.size && memmem(bytes.data, bytes.size, part, strlen(part));
}

struct bytes bytes_trim(struct bytes bytes)
{
    while (bytes.size && isspace((unsigned char)*bytes.data))
        bytes = bytes_after(bytes, 1);
    while (bytes.size && isspace((unsigned char)bytes.data[bytes.size - 1]))
        bytes.size--;
    return bytes;
}

char *buffer_reserve(struct buffer *buffer, size_t extra)
{
    size_t needed = buffer->size + extra + 1;
    if (!buffer->data || needed > buffer->capacity) {
        size_t grown = buffer->capacity + buffer->capacity / 2 + 64;
        buffer->capacity = needed > grown ? needed : grown;
        buffer->data = xrealloc(buffer->data, buffer->capacity, 1);
        buffer->data[buffer->size] = '\0';
    }
    return buffer->data + buffer->size;
}

void buffer_resize(struct buffer *buffer, size_t size)
{
    buffer->size = size;
    if (buffer->data)
        buffer->data[size] = '\0';
}

void buffer_add(struct buffer *buffer, const void *data, size_t size)
{
    char *end = buffer_reserve(buffer, size);
    if (size)
        memcpy(end, data, size);
    buffer_resize(buffer, buffer->size + size);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, text, strlen(text));
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    int length = vsnprintf(NULL, 0, format, args);
    va_end(args);
    if (length < 0)
        return;
    char *end = buffer_reserve(buffer, (size_t)length);
    va_start(args, format);
    (void)vsnprintf(end, (size_t)length + 1, format, args);
    va_end(args);
    buffer->size += (size_t)length;
}

void buffer_drop_front(struct buffer *buffer, size_t count)
{
    if (!count)
        return;
    memmove(buffer->data, buffer->data + count, buffer->size - count);
    buffer_resize(buffer, buffer->size - count);
}

char *buffer_take(struct buffer *buffer)
{
    char *data = buffer->data ? buffer->data : xstrdup("");
    *buffer = (struct buffer){0};
    return data;
}

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){0};
}
