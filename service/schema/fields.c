#include "schema/fields.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"

enum { QUOTED_MOST_BYTES = 80 };

struct field_name field_name(struct fields fields, const char *name)
{
    struct field_name full;
    (void)snprintf(full.text, sizeof full.text, "%s%s%s", fields.path ? fields.path : "",
                   fields.path ? "." : "", name);
    return full;
}

struct field_name field_element(const char *array, size_t index)
{
    struct field_name full;
    (void)snprintf(full.text, sizeof full.text, "%s[%zu]", array, index);
    return full;
}

static void describe(struct buffer *out, const json_t *value)
{
    if (json_is_object(value) || json_is_array(value)) {
        buffer_add_text(out, json_is_object(value) ? "an object" : "an array");
    } else if (json_string_length(value) > QUOTED_MOST_BYTES) {
        json_auto_t *start = json_of_bytes(utf8_prefix(json_bytes(value), QUOTED_MOST_BYTES));
        json_add_to(out, start, 0);
        buffer_add_text(out, "…");
    } else {
        json_add_to(out, value, 0);
    }
}

int refuse_value(struct error *err, const char *field, const char *expected, const json_t *value)
{
    auto_buffer struct buffer got = {0};
    describe(&got, value);
    return refuse_field(err, field, "expected %s, got %s", expected, buffer_bytes(&got).data);
}

void error_within_field(struct error *err, const char *enclosing)
{
    size_t named = strlen(err->field);
    bool starts_with_field = named && bytes_start_with(bytes_of(err->message), err->field) &&
                             bytes_start_with(bytes_of(err->message + named), ": ");
    struct field_name inner = field_name((struct fields){.path = enclosing}, err->field);
    (void)error_set(err, err->kind, 0, named ? inner.text : enclosing, "%s",
                    err->message + (starts_with_field ? named + 2 : 0));
}

int fields_check(struct fields fields, const char *const *known, struct error *err)
{
    if (fields.object && !json_is_object(fields.object))
        return refuse_value(err, fields.path, "a JSON object", fields.object);
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)fields.object, name, value)
    {
        if (!json_is_null(value) && name_index(known, name) < 0)
            return refuse_field(err, field_name(fields, name).text,
                                "unknown field; the nearest is %s",
                                field_name(fields, nearest_name(known, name)).text);
    }
    return 0;
}

int field_require(struct fields fields, const char *name, struct error *err)
{
    if (json_member(fields.object, name))
        return 0;
    return refuse_field(err, field_name(fields, name).text, "is required");
}

int field_boolean(struct fields fields, const char *name, bool *value, struct error *err)
{
    const json_t *member = json_member(fields.object, name);
    if (!member)
        return 0;
    if (!json_is_boolean(member))
        return refuse_value(err, field_name(fields, name).text, "true or false", member);
    *value = json_is_true(member);
    return 0;
}

static bool as_whole_number(const json_t *value, int64_t *ret)
{
    static const double exact_most = 0x1p53;
    if (json_is_integer(value)) {
        *ret = json_integer_value(value);
        return true;
    }
    double real = json_real_value(value);
    if (!json_is_real(value) || real > exact_most || real < -exact_most)
        return false;
    *ret = (int64_t)real;
    return (double)*ret == real;
}

int field_integer(struct fields fields, const char *name, int64_t least, int64_t most,
                  int64_t *value, struct error *err)
{
    const json_t *member = json_member(fields.object, name);
    if (!member)
        return 0;
    int64_t number = 0;
    if (!as_whole_number(member, &number) || number < least || number > most) {
        auto_free char *expected = xformat("an integer from %" PRId64 " to %" PRId64, least, most);
        return refuse_value(err, field_name(fields, name).text, expected, member);
    }
    *value = number;
    return 0;
}

int field_bytes(struct fields fields, const char *name, struct bytes *value, struct error *err)
{
    const json_t *member = json_member(fields.object, name);
    if (!member)
        return 0;
    if (!json_is_string(member))
        return refuse_value(err, field_name(fields, name).text, "a string", member);
    *value = json_bytes(member);
    return 0;
}

int expect_text(const json_t *value, const char *field, struct error *err)
{
    if (!json_is_string(value))
        return refuse_value(err, field, "a string", value);
    if (strlen(json_string_value(value)) != json_string_length(value))
        return refuse_value(err, field, "a string without NUL", value);
    return 0;
}

int field_text(struct fields fields, const char *name, const char **value, struct error *err)
{
    const json_t *member = json_member(fields.object, name);
    if (!member)
        return 0;
    int r = expect_text(member, field_name(fields, name).text, err);
    if (r >= 0)
        *value = json_string_value(member);
    return r;
}

int field_choice(struct fields fields, const char *name, const char *const *choices, int *value,
                 struct error *err)
{
    const json_t *member = json_member(fields.object, name);
    if (!member)
        return 0;
    for (int i = 0; choices[i]; i++) {
        if (bytes_equal(json_bytes(member), bytes_of(choices[i]))) {
            *value = i;
            return 0;
        }
    }
    auto_buffer struct buffer expected = {0};
    add_name_list(&expected, choices);
    return refuse_value(err, field_name(fields, name).text, expected.data, member);
}

static int field_container(struct fields fields, const char *name, json_type type, json_t **value,
                           struct error *err)
{
    json_t *member = json_member(fields.object, name);
    if (!member)
        return 0;
    if (json_typeof(member) != type)
        return refuse_value(err, field_name(fields, name).text,
                            type == JSON_ARRAY ? "an array" : "an object", member);
    *value = member;
    return 0;
}

int field_object(struct fields fields, const char *name, json_t **value, struct error *err)
{
    return field_container(fields, name, JSON_OBJECT, value, err);
}

int field_array(struct fields fields, const char *name, json_t **value, struct error *err)
{
    return field_container(fields, name, JSON_ARRAY, value, err);
}
