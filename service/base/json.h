/* Conversions between jansson's values and the project's own types. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/limits.h"
#include "base/strings.h"

/* Makes a JSON string of any bytes, with U+FFFD for what is not UTF-8. It never returns NULL. */
json_t *json_of_bytes(struct bytes text);
/* Does the same for a C string, and makes null of NULL. */
json_t *json_of_text(const char *text);
json_t *json_of_strings(const struct strings *list);
json_t *json_of_base64(struct bytes data);
/* Converts a duration in microseconds to a number of milliseconds. */
json_t *json_of_duration(int64_t us);
/* Converts a wall_us() time to RFC 3339, and 0 to null. */
json_t *json_of_time(int64_t wall);
/* The owner of what was made before any key existed is empty, and is shown as null. */
json_t *json_of_owner(const char *owner);
/* By name, with null for one that is not set. */
json_t *json_of_limits(const struct limits *limits);

/* Borrows the bytes of a JSON string. They are empty for any other value. */
struct bytes json_bytes(const json_t *string);
/* Returns the member, or NULL if it is absent or null. */
json_t *json_member(const json_t *object, const char *key);
/* Returns the member's text, or NULL if it is not a string. */
const char *json_text_member(const json_t *object, const char *key);

/* Appends compact JSON. `flags` adds to jansson's own, as JSON_ENSURE_ASCII does. Numbers get 15
 * digits, which print 0.1 as 0.1. With JSON_EXACT they get 17 if one of them needs more. */
#define JSON_EXACT ((size_t)1 << 30)
void json_add_to(struct buffer *out, const json_t *value, size_t flags);
