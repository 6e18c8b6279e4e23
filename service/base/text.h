/* UTF-8, and names as people type them. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

bool utf8_is_valid(struct bytes text);
/* Appends `text`, with U+FFFD for whatever is not UTF-8. NUL stays. */
void utf8_repair(struct buffer *out, struct bytes text);
/* The size of `text` without a last character that more bytes could still complete. */
size_t utf8_whole_size(struct bytes text);
/* At most `size` bytes from the start, ending between characters. */
struct bytes utf8_prefix(struct bytes text, size_t size);
struct bytes utf8_without_bom(struct bytes text);

/* Parses a whole decimal number, with nothing around it. */
bool parse_integer(const char *text, int64_t *ret);
/* The position of `name` among the NULL-ended `names`, or -1. */
int name_index(const char *const *names, const char *name);
/* The one of the NULL-ended `names` that is fewest edits from `name`. */
const char *nearest_name(const char *const *names, const char *name);
/* Appends the NULL-ended `names` as "a, b or c". */
void add_name_list(struct buffer *out, const char *const *names);
