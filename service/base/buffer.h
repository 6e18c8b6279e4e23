/* Byte strings, which may hold NUL: borrowed (`bytes`) and owned (`buffer`). */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

struct bytes {
    const char *data;
    size_t size;
};

/* A zeroed buffer is empty. Once anything has been added, `data[size]` is NUL. */
struct buffer {
    char *data;
    size_t size, capacity;
};

static inline struct bytes bytes_of(const char *text)
{
    return (struct bytes){text, strlen(text)};
}

/* Borrows the contents. The result's `data` is never NULL. */
static inline struct bytes buffer_bytes(const struct buffer *buffer)
{
    return (struct bytes){buffer->data ? buffer->data : "", buffer->size};
}

/* Returns what follows the first `count` bytes, which must exist. */
static inline struct bytes bytes_after(struct bytes bytes, size_t count)
{
    return (struct bytes){bytes.data + count, bytes.size - count};
}

bool bytes_equal(struct bytes left, struct bytes right);
bool bytes_start_with(struct bytes bytes, const char *prefix);
bool bytes_end_with(struct bytes bytes, const char *suffix);
bool bytes_contain(struct bytes bytes, const char *part);
/* Returns the bytes without the ASCII white space at both ends. */
struct bytes bytes_trim(struct bytes bytes);

/* Makes room for `extra` more bytes. After writing there, call buffer_resize() to count them. */
char *buffer_reserve(struct buffer *buffer, size_t extra);
/* Sets the size, to no more than was added or reserved. */
void buffer_resize(struct buffer *buffer, size_t size);
void buffer_add(struct buffer *buffer, const void *data, size_t size);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_format(struct buffer *buffer, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void buffer_drop_front(struct buffer *buffer, size_t count);
/* Hands over the contents as a string to free(), and leaves the buffer empty. */
char *buffer_take(struct buffer *buffer);
void buffer_free(struct buffer *buffer);
#define auto_buffer __attribute__((cleanup(buffer_free)))
