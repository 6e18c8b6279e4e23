/* Between jansson and the project's own types. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/limits.h"

/* A JSON string of any bytes: what is not UTF-8 becomes U+FFFD. Never NULL. */
json_t *json_of_bytes(struct bytes text);
/* The same for a C string; null for NULL. */
json_t *json_of_text(const char *text);
json_t *json_of_base64(struct bytes data);
/* A duration in microseconds as milliseconds. */
json_t *json_of_duration(int64_t us);
/* A wall_us() time as RFC 3339; null for 0. */
json_t *json_of_time(int64_t wall);
/* By name, with null for one that is not set. */
json_t *json_of_limits(const struct limits *limits);

/* The bytes of a JSON string; empty for anything else. */
struct bytes json_bytes(const json_t *string);
/* A member, or NULL if it is absent or null. */
json_t *json_member(const json_t *object, const char *key);
/* A string member, or NULL. */
const char *json_text_member(const json_t *object, const char *key);

/* Appends compact JSON. `flags` adds to jansson's own, as JSON_ENSURE_ASCII does. */
void json_add_to(struct buffer *out, const json_t *value, size_t flags);
