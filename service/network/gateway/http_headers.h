/* HTTP headers, as a list of "Name: value" in the order in which they came. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"
#include "base/strings.h"

/* Whether it may be a method or a header's name. */
bool is_http_token(struct bytes text);
/* Whether it may be a header's value. */
bool is_header_value(struct bytes text);

void headers_add(struct strings *headers, struct bytes name, struct bytes value);
/* Adds a line of an answer's head. One that is no header is dropped, as clients do. */
void headers_add_line(struct strings *headers, struct bytes line);
struct bytes header_name(const char *header);
const char *header_value(const char *header);
bool header_is(const char *header, const char *name);
/* The list of names ends with NULL. */
bool header_is_among(const char *header, const char *const *names);

/* Returns the value of the first of that name, or NULL. */
const char *headers_get(const struct strings *headers, const char *name);
/* Removes all of that name, and returns whether there was any. */
bool headers_remove(struct strings *headers, const char *name);
/* Whether a header of that name has `word` in its comma-separated value, in any letter case. */
bool headers_list(const struct strings *headers, const char *name, const char *word);

enum { NO_BODY = -2, UNKNOWN_SIZE = -1 };
/* Gives the Content-Length, UNKNOWN_SIZE for chunks, or NO_BODY if no header says either. Returns
 * false if two readers could disagree about where the body ends. */
bool headers_read_framing(const struct strings *headers, int64_t *ret_size);

/* Whether it describes one connection or the framing of a body, and so is not passed on. */
bool is_hop_header(const char *header);
/* Appends the lines of those that are passed on. */
void headers_write(const struct strings *headers, struct buffer *out);
/* Appends a piece of a chunked body. An empty one ends the body. */
void chunk_write(struct bytes piece, struct buffer *out);
