#include "schema/fields.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/json.h"
#include "base/secret_variables.h"
#include "base/text.h"

enum { MAX_QUOTED_BYTES = 80, MAX_PATH_BYTES = 1024 };

enum encoding { ENCODING_UTF8, ENCODING_BASE64 };
static const char *const encoding_names[] = {"utf8", "base64", NULL};

struct field_name field_name(struct fields fields, const char *name)
{
    struct field_name full;
    (void)snprintf(full.text, sizeof full.text, "%s%s%s", fields.path ? fields.path : "",
                   fields.path ? "." : "", name);
    return full;
}

struct field_name field_key(const char *object, const char *key)
{
    return field_name((struct fields){.path = object}, key);
}

struct field_name field_element(const char *array, size_t index)
{
    struct field_name full;
    (void)snprintf(full.text, sizeof full.text, "%s[%zu]", array, index);
    return full;
}

static void describe(struct buffer *out, const json_t *value, bool is_secret)
{
    if (json_is_object(value) || json_is_array(value)) {
        buffer_add_text(out, json_is_object(value) ? "an object" : "an array");
    } else if (is_secret && json_is_number(value)) {
        buffer_add_text(out, "a number");
    } else if (is_secret && json_is_string(value)) {
        buffer_add_text(out, "a string that is not shown");
    } else if (json_string_length(value) > MAX_QUOTED_BYTES) {
        json_auto_t *start = json_of_bytes(utf8_prefix(json_bytes(value), MAX_QUOTED_BYTES));
        json_add_to(out, start, 0);
        buffer_add_text(out, "…");
    } else {
        json_add_to(out, value, 0);
    }
}

int refuse_value(struct error *err, const char *field, const char *expected, const json_t *value)
{
    auto_buffer struct buffer got = {0};
    describe(&got, value, field && is_secret_variable(field));
    return refuse_field(err, field, "expected %s, got %s", expected, buffer_bytes(&got).data);
}

void error_within_field(struct error *err, const char *enclosing)
{
    size_t named = strlen(err->field);
    bool starts_with_field = named && bytes_start_with(bytes_of(err->message), err->field) &&
                             bytes_start_with(bytes_of(err->message + named), ": ");
    struct field_name inner = field_key(enclosing, err->field);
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
        if (!json_is_null(value) && !*known)
            return refuse_field(err, field_name(fields, name).text,
                                "unknown field; this request takes none");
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
    static const double max_exact = 0x1p53;
    if (json_is_integer(value)) {
        *ret = json_integer_value(value);
        return true;
    }
    double real = json_real_value(value);
    if (!json_is_real(value) || real > max_exact || real < -max_exact)
        return false;
    *ret = (int64_t)real;
    return (double)*ret == real;
}

static int refuse_integer(const json_t *value, int64_t min, int64_t max, const char *field,
                          struct error *err)
{
    auto_free char *expected = xformat("an integer from %" PRId64 " to %" PRId64, min, max);
    return refuse_value(err, field, expected, value);
}

int expect_range(int64_t value, int64_t min, int64_t max, const char *field, struct error *err)
{
    if (value >= min && value <= max)
        return 0;
    json_auto_t *shown = json_integer(value);
    return refuse_integer(shown, min, max, field, err);
}

int expect_count(size_t count, size_t max, const char *things, const char *field, struct error *err)
{
    if (count <= max)
        return 0;
    return refuse_field(err, field, "expected at most %zu %s, got %zu", max, things, count);
}

int field_integer(struct fields fields, const char *name, int64_t min, int64_t max, int64_t *value,
                  struct error *err)
{
    const json_t *member = json_member(fields.object, name);
    if (!member)
        return 0;
    int64_t number = 0;
    if (!as_whole_number(member, &number) || number < min || number > max)
        return refuse_integer(member, min, max, field_name(fields, name).text, err);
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

struct bytes keep_bytes(struct strings *storage, struct buffer *buffer)
{
    if (!buffer->size)
        return bytes_of("");
    struct bytes kept = buffer_bytes(buffer);
    strings_add_owned(storage, buffer->data);
    *buffer = (struct buffer){0};
    return kept;
}

int field_base64(struct fields fields, const char *name, struct strings *storage,
                 struct bytes *value, struct error *err)
{
    struct bytes text = {0};
    int r = field_bytes(fields, name, &text, err);
    if (r < 0 || !text.data)
        return r;
    auto_buffer struct buffer decoded = {0};
    if (!base64_parse(&decoded, text))
        return refuse_value(err, field_name(fields, name).text,
                            "base64, in the standard alphabet and with its padding",
                            json_object_get(fields.object, name));
    *value = keep_bytes(storage, &decoded);
    return 0;
}

int field_encoded(struct fields fields, const char *name, const char *encoding,
                  struct strings *storage, struct bytes *value, struct error *err)
{
    int chosen = ENCODING_UTF8;
    int r = field_choice(fields, encoding, encoding_names, &chosen, err);
    if (r < 0)
        return r;
    return chosen == ENCODING_UTF8 ? field_bytes(fields, name, value, err)
                                   : field_base64(fields, name, storage, value, err);
}

void put_encoded(json_t *object, const char *name, const char *encoding, struct strings *storage,
                 struct bytes *value)
{
    if (!value->size) {
        *value = bytes_of("");
        (void)json_object_set_new(object, name, json_string(""));
    } else if (!encoding || (!memchr(value->data, '\0', value->size) && utf8_is_valid(*value))) {
        json_t *text = json_stringn_nocheck(value->data, value->size);
        *value = json_bytes(text);
        (void)json_object_set_new(object, name, text);
    } else {
        (void)json_object_set_new(object, name, json_of_base64(*value));
        (void)json_object_set_new(object, encoding, json_string(encoding_names[ENCODING_BASE64]));
        char *copy = xmemdup(value->data, value->size);
        strings_add_owned(storage, copy);
        value->data = copy;
    }
}

void decode_member(json_t *object, const char *name, const char *encoding)
{
    const json_t *text = json_object_get(object, name);
    struct bytes chosen = json_bytes(json_object_get(object, encoding));
    auto_buffer struct buffer decoded = {0};
    if (!bytes_equal(chosen, bytes_of(encoding_names[ENCODING_BASE64])) || !json_is_string(text) ||
        !base64_parse(&decoded, json_bytes(text)))
        return;
    struct bytes bytes = buffer_bytes(&decoded);
    (void)json_object_set_new(object, name, json_stringn_nocheck(bytes.data, bytes.size));
    (void)json_object_del(object, encoding);
}

/* Takes one step of a path from `at`, which is empty or starts with "/". Returns false if the
 * step leads above the top. */
static bool walk(struct buffer *at, const char *part)
{
    if (!strcmp(part, "..")) {
        if (!at->size)
            return false;
        buffer_resize(at, (size_t)(strrchr(at->data, '/') - at->data));
    } else if (*part && strcmp(part, ".") != 0) {
        buffer_format(at, "/%s", part);
    }
    return true;
}

int workspace_path(const char *path, const char *field, char **ret, struct error *err)
{
    static const char workspace[] = "/workspace/";
    if (strlen(path) > MAX_PATH_BYTES)
        return refuse_field(err, field, "expected a path of at most %d bytes, got %zu",
                            MAX_PATH_BYTES, strlen(path));
    if (!utf8_is_valid(bytes_of(path)))
        return refuse_field(err, field, "expected a path in UTF-8");

    bool is_under_workspace = bytes_start_with(bytes_of(path), workspace);
    bool stays_inside = path[0] != '/' || is_under_workspace;
    auto_free char *parts = xstrdup(path + (is_under_workspace ? strlen(workspace) : 0));
    auto_buffer struct buffer at = {0};
    const char *last = "";
    for (char *rest = parts; rest && stays_inside;) {
        last = strsep(&rest, "/");
        if (strlen(last) > NAME_MAX)
            return refuse_field(err, field, "each part of a path can be at most %d bytes, got %zu",
                                NAME_MAX, strlen(last));
        stays_inside = walk(&at, last);
    }

    json_auto_t *shown = json_of_text(path);
    if (!stays_inside)
        return refuse_value(err, field, "a path inside /workspace", shown);
    if (!*last || !strcmp(last, ".") || !strcmp(last, ".."))
        return refuse_value(err, field, "a path that ends in a file's name", shown);
    *ret = xstrdup(at.data + 1);
    return 0;
}
