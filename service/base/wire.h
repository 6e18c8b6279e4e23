/* The format of messages between the service's own processes. A message is a sequence of fields,
 * and each field is a 32-bit length in the host's byte order, the bytes, and a NUL. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/strings.h"

void wire_add(struct buffer *out, struct bytes field);
void wire_add_text(struct buffer *out, const char *text);
void wire_add_integer(struct buffer *out, int64_t value);
void wire_add_strings(struct buffer *out, const struct strings *list);

/* Reading past the end, or reading a malformed field, gives an empty value and sets `broken`. */
struct wire_reader {
    struct bytes rest;
    bool broken;
};

struct bytes wire_read(struct wire_reader *reader);
const char *wire_read_text(struct wire_reader *reader);
int64_t wire_read_integer(struct wire_reader *reader);
void wire_read_strings(struct wire_reader *reader, struct strings *out);

/* Returns the encoded size of the first field in `stream`, or 0 if its length has not arrived
 * yet. */
size_t wire_field_size(struct bytes stream);
