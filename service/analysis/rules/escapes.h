/* Decodes the escapes and encodings with which code can hide text in its literals. */
#pragma once

#include "base/buffer.h"

/* Appends the character at `at`, or what the backslash escape there stands for in shell, C,
 * JavaScript and Python alike. Returns what follows. */
const char *add_unescaped(struct buffer *out, const char *at);
void add_code_point(struct buffer *out, unsigned long code_point);

/* These append the decoded bytes. If the text is not in that encoding, they add nothing and return
 * false. */
bool add_from_base64(struct buffer *out, const char *text);
bool add_from_hex(struct buffer *out, const char *text);
/* Decompresses gzip or zlib. It also returns false if the result would exceed a megabyte. */
bool add_inflated(struct buffer *out, struct bytes data);

void add_reversed(struct buffer *out, struct bytes text);
