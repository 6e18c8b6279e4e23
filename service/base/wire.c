#include "base/wire.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"

void wire_add(struct buffer *out, struct bytes field)
{
    uint32_t size = (uint32_t)field.size;
    buffer_add(out, &size, sizeof size);
    buffer_add(out, field.data, field.size);
    buffer_add(out, "", 1);
}

void wire_add_text(struct buffer *out, const char *text)
{
    wire_add(out, bytes_of(text));
}

void wire_add_integer(struct buffer *out, int64_t value)
{
    char text[24];
    (void)snprintf(text, sizeof text, "%" PRId64, value);
    wire_add_text(out, text);
}

void wire_add_strings(struct buffer *out, const struct strings *list)
{
    wire_add_integer(out, (int64_t)list->count);
    for (size_t i = 0; i < list->count; i++)
        wire_add_text(out, list->items[i]);
}

size_t wire_field_size(struct bytes stream)
{
    uint32_t size = 0;
    if (stream.size < sizeof size)
        return 0;
    memcpy(&size, stream.data, sizeof size);
    return sizeof size + (size_t)size + 1;
}

struct bytes wire_read(struct wire_reader *reader)
{
    size_t whole = wire_field_size(reader->rest);
    if (reader->broken || !whole || whole > reader->rest.size || reader->rest.data[whole - 1]) {
        reader->broken = true;
        return bytes_of("");
    }
    struct bytes field = {reader->rest.data + sizeof(uint32_t), whole - sizeof(uint32_t) - 1};
    reader->rest = bytes_after(reader->rest, whole);
    return field;
}

const char *wire_read_text(struct wire_reader *reader)
{
    return wire_read(reader).data;
}

int64_t wire_read_integer(struct wire_reader *reader)
{
    int64_t value = 0;
    if (!parse_integer(wire_read_text(reader), &value))
        reader->broken = true;
    return value;
}

void wire_read_strings(struct wire_reader *reader, struct strings *out)
{
    for (int64_t left = wire_read_integer(reader); left > 0 && !reader->broken; left--)
        strings_add(out, wire_read_text(reader));
}
