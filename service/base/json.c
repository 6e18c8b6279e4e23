#include "base/json.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/codec.h"
#include "base/text.h"

json_t *json_of_bytes(struct bytes text)
{
    if (utf8_is_valid(text))
        return json_stringn_nocheck(text.size ? text.data : "", text.size);
    auto_buffer struct buffer repaired = {0};
    utf8_repair(&repaired, text);
    return json_stringn_nocheck(repaired.data, repaired.size);
}

json_t *json_of_text(const char *text)
{
    return text ? json_of_bytes(bytes_of(text)) : json_null();
}

json_t *json_of_strings(const struct strings *list)
{
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++)
        (void)json_array_append_new(array, json_of_text(list->items[i]));
    return array;
}

json_t *json_of_base64(struct bytes data)
{
    auto_buffer struct buffer encoded = {0};
    base64_add(&encoded, data);
    return json_stringn_nocheck(encoded.data, encoded.size);
}

json_t *json_of_duration(int64_t us)
{
    return json_real((double)us / 1000);
}

json_t *json_of_time(int64_t wall)
{
    if (!wall)
        return json_null();
    char text[TIMESTAMP_SIZE];
    format_timestamp(wall, text);
    return json_string_nocheck(text);
}

json_t *json_of_owner(const char *owner)
{
    return json_of_text(*owner ? owner : NULL);
}

json_t *json_of_limits(const struct limits *limits)
{
    json_t *object = json_object();
    for (int limit = 0; limit < LIMIT_COUNT; limit++) {
        json_t *value = limits->of[limit] ? json_integer(limits->of[limit]) : json_null();
        (void)json_object_set_new_nocheck(object, limit_names[limit], value);
    }
    return object;
}

struct bytes json_bytes(const json_t *string)
{
    if (!json_is_string(string))
        return bytes_of("");
    return (struct bytes){json_string_value(string), json_string_length(string)};
}

json_t *json_member(const json_t *object, const char *key)
{
    json_t *member = json_object_get(object, key);
    return json_is_null(member) ? NULL : member;
}

const char *json_text_member(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int add_piece(const char *piece, size_t size, void *out)
{
    buffer_add(out, piece, size);
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): the parser bounds a value's depth. */
static bool fits_15_digits(json_t *value)
{
    if (json_is_real(value)) {
        char text[32];
        (void)snprintf(text, sizeof text, "%.15g", json_real_value(value));
        return strtod(text, NULL) == json_real_value(value);
    }
    bool fits = true;
    for (size_t i = 0; fits && i < json_array_size(value); i++)
        fits = fits_15_digits(json_array_get(value, i));
    for (void *at = json_object_iter(value); fits && at; at = json_object_iter_next(value, at))
        fits = fits_15_digits(json_object_iter_value(at));
    return fits;
}

void json_add_to(struct buffer *out, const json_t *value, size_t flags)
{
    int digits = flags & JSON_EXACT && !fits_15_digits((json_t *)value) ? 17 : 15;
    flags = (flags & ~JSON_EXACT) | JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(digits);
    (void)json_dump_callback(value, add_piece, out, flags);
}
