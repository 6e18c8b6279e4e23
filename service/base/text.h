/* Validates and cuts UTF-8, and parses numbers and names that people type. */
#pragma once

#include <stdint.h>

#include "base/buffer.h"

bool utf8_is_valid(struct bytes text);
/* Appends `text`, with U+FFFD for whatever is not UTF-8. NUL stays. */
void utf8_repair(struct buffer *out, struct bytes text);
/* Returns the size of `text` without a last character that more bytes could still complete. */
size_t utf8_whole_size(struct bytes text);
/* Returns at most `size` bytes from the start, cut between characters. */
struct bytes utf8_prefix(struct bytes text, size_t size);
struct bytes utf8_without_bom(struct bytes text);

/* Parses a whole decimal number, with nothing around it. */
bool parse_integer(const char *text, int64_t *ret);
/* Returns the index of `name` in the NULL-ended `names`, or -1. */
int name_index(const char *const *names, const char *name);
/* Returns whichever of the NULL-ended `names` is the fewest edits from `name`. */
const char *nearest_name(const char *const *names, const char *name);
/* Appends the NULL-ended `names` as "a, b or c". */
void add_name_list(struct buffer *out, const char *const *names);
