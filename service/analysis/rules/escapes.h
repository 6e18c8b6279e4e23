/* The encodings that hide text in literals. */
#pragma once

#include "base/buffer.h"

/* Appends the character at `at`, or what the backslash escape there stands for in shell, C,
 * JavaScript and Python alike. Returns what follows. */
const char *add_unescaped(struct buffer *out, const char *at);
void add_code_point(struct buffer *out, unsigned long code_point);

/* These append the decoded bytes. False, adding nothing, if the text is not in that encoding. */
bool add_from_base64(struct buffer *out, const char *text);
bool add_from_hex(struct buffer *out, const char *text);
/* Of gzip or zlib; false too if that gives more than a megabyte. */
bool add_inflated(struct buffer *out, struct bytes data);

void add_reversed(struct buffer *out, struct bytes text);
