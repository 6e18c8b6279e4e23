#include "schema/field_types.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "languages/discovery.h"
#include "network/webhook.h"

enum {
    /* The kernel takes 128 KiB for one string with its NUL, and 2 MiB for all with their pointers.
     * These leave room for the sandbox's own. */
    MAX_EXEC_STRING_BYTES = (128 << 10) - 1,
    MAX_EXEC_LIST_BYTES = 512 << 10,
    MAX_VARIABLES = 1024,

    MAX_METADATA_KEYS = 64,
    MAX_METADATA_KEY_BYTES = 128,
    MAX_METADATA_VALUE_BYTES = 4096,
};

/* Takes over `shown`. */
static void put(struct field_value value, json_t *body, json_t *shown)
{
    (void)json_object_set_new_nocheck(body, value.field->name, shown);
}

static json_t *text_from_query(json_t *text)
{
    return json_incref(text);
}

json_t *merge_objects(json_t *defaults, json_t *own)
{
    if (!json_is_object(defaults))
        return json_incref(own);
    json_t *merged = json_copy(defaults);
    const char *key;
    json_t *value;
    json_object_foreach(own, key, value)
    {
        if (!json_is_null(value))
            (void)json_object_set(merged, key, value);
    }
    return merged;
}

/* Booleans. */

static void default_boolean(struct field_value value)
{
    *(bool *)value.member = value.field->defaults[value.use];
}

static int read_boolean(struct field_value value, struct fields from, struct error *err)
{
    return field_boolean(from, value.field->name, value.member, err);
}

static void show_boolean(struct field_value value, json_t *body)
{
    put(value, body, json_boolean(*(bool *)value.member));
}

static json_t *boolean_from_query(json_t *text)
{
    static const char *const truths[] = {"true", "True", "1", "", NULL};
    static const char *const falsehoods[] = {"false", "False", "0", NULL};
    if (name_index(truths, json_string_value(text)) >= 0)
        return json_true();
    return name_index(falsehoods, json_string_value(text)) >= 0 ? json_false() : json_incref(text);
}

const struct field_type boolean_type = {.set_default = default_boolean,
                                        .read = read_boolean,
                                        .show = show_boolean,
                                        .from_query = boolean_from_query};

/* Integers. */

static void default_integer(struct field_value value)
{
    *(int64_t *)value.member = value.field->defaults[value.use];
}

static int read_integer(struct field_value value, struct fields from, struct error *err)
{
    const struct field *field = value.field;
    return field_integer(from, field->name, field->min, field->max, value.member, err);
}

static int check_integer(struct field_value value, struct error *err)
{
    const struct field *field = value.field;
    return expect_range(*(int64_t *)value.member, field->min, field->max, field->name, err);
}

static void show_integer(struct field_value value, json_t *body)
{
    put(value, body, json_integer(*(int64_t *)value.member));
}

static json_t *integer_from_query(json_t *text)
{
    int64_t number = 0;
    return parse_integer(json_string_value(text), &number) ? json_integer(number)
                                                           : json_incref(text);
}

const struct field_type integer_type = {.set_default = default_integer,
                                        .read = read_integer,
                                        .check = check_integer,
                                        .show = show_integer,
                                        .from_query = integer_from_query};

/* Numbers from 0 up. */

static void default_number(struct field_value value)
{
    *(double *)value.member = -1;
}

static int read_number(struct field_value value, struct fields from, struct error *err)
{
    const json_t *member = json_member(from.object, value.field->name);
    if (!member)
        return 0;
    if (!json_is_number(member) || json_number_value(member) < 0)
        return refuse_value(err, value.field->name, "a number from 0 up, such as 1e-6", member);
    *(double *)value.member = json_number_value(member);
    return 0;
}

static void show_number(struct field_value value, json_t *body)
{
    double number = *(double *)value.member;
    put(value, body, number < 0 ? json_null() : json_real(number));
}

static json_t *number_from_query(json_t *text)
{
    json_auto_t *parsed = json_loads(json_string_value(text), JSON_DECODE_ANY, NULL);
    return json_incref(json_is_number(parsed) ? parsed : text);
}

const struct field_type number_type = {.set_default = default_number,
                                       .read = read_number,
                                       .show = show_number,
                                       .from_query = number_from_query};

/* Choices. */

static int read_choice(struct field_value value, struct fields from, struct error *err)
{
    return field_choice(from, value.field->name, value.field->choices, value.member, err);
}

static void show_choice(struct field_value value, json_t *body)
{
    put(value, body, json_string(value.field->choices[*(int *)value.member]));
}

const struct field_type choice_type = {
    .read = read_choice, .show = show_choice, .from_query = text_from_query};

/* Texts. */

static int read_text(struct field_value value, struct fields from, struct error *err)
{
    return field_text(from, value.field->name, value.member, err);
}

static void show_text(struct field_value value, json_t *body)
{
    const char **text = value.member;
    json_t *shown = json_of_text(*text);
    *text = json_string_value(shown);
    put(value, body, shown);
}

const struct field_type text_type = {
    .read = read_text, .show = show_text, .from_query = text_from_query};

/* Bytes. Without a field for their encoding, they must be UTF-8. */

static void default_bytes(struct field_value value)
{
    *(struct bytes *)value.member = bytes_of("");
}

static int read_bytes(struct field_value value, struct fields from, struct error *err)
{
    const struct field *field = value.field;
    if (!field->encoding)
        return field_bytes(from, field->name, value.member, err);
    return field_encoded(from, field->name, field->encoding, value.storage, value.member, err);
}

static int check_bytes(struct field_value value, struct error *err)
{
    if (value.field->encoding || utf8_is_valid(*(struct bytes *)value.member))
        return 0;
    return refuse_field(err, value.field->name, "expected text in UTF-8");
}

static void show_bytes(struct field_value value, json_t *body)
{
    put_encoded(body, value.field->name, value.field->encoding, value.storage, value.member);
}

static void decode_bytes(const struct field *field, json_t *body)
{
    if (field->encoding)
        decode_member(body, field->name, field->encoding);
}

const struct field_type bytes_type = {.set_default = default_bytes,
                                      .read = read_bytes,
                                      .check = check_bytes,
                                      .show = show_bytes,
                                      .from_query = text_from_query,
                                      .decode = decode_bytes};

static void show_optional_bytes(struct field_value value, json_t *body)
{
    if (((const struct bytes *)value.member)->data)
        show_bytes(value, body);
}

const struct field_type optional_bytes_type = {.read = read_bytes,
                                               .show = show_optional_bytes,
                                               .from_query = text_from_query,
                                               .decode = decode_bytes};

/* Languages. */

static void default_language(struct field_value value)
{
    *(const struct language **)value.member = language_default();
}

static const char not_installed[] = "is not installed";

/* Returns why a language does not suit a use, or NULL if it does. */
static const char *language_fault(const struct language *language, enum request_use use)
{
    if (use == REQUEST_SESSION_CALL && language->session == SESSION_NONE)
        return "cannot run in a session";
    bool runs = use != REQUEST_ANALYZE && use != REQUEST_DEFAULTS;
    return runs && !language_is_installed(language) ? not_installed : NULL;
}

static char *list_languages(enum request_use use)
{
    auto_strings struct strings names = {0};
    for (const struct language *language = languages_first(); language; language = language->next)
        if (!language_fault(language, use))
            strings_add(&names, language->name);
    struct buffer list = {0};
    if (names.count)
        add_name_list(&list, (const char *const *)names.items);
    else
        buffer_add_text(&list, "a language that is installed");
    return buffer_take(&list);
}

static int read_language(struct field_value value, struct fields from, struct error *err)
{
    const char *name = NULL;
    int r = field_text(from, value.field->name, &name, err);
    if (r < 0 || !name)
        return r;
    const struct language *language = language_find(name);
    if (!language) {
        auto_free char *expected = list_languages(value.use);
        return refuse_value(err, value.field->name, expected,
                            json_member(from.object, value.field->name));
    }
    *(const struct language **)value.member = language;
    return 0;
}

static int check_language(struct field_value value, struct error *err)
{
    const struct language *language = *(const struct language **)value.member;
    if (value.use != REQUEST_ANALYZE && value.use != REQUEST_DEFAULTS)
        (void)language_confirm(language);
    const char *fault = language_fault(language, value.use);
    if (!fault)
        return 0;
    auto_free char *expected = list_languages(value.use);
    if (fault == not_installed && language->package)
        return refuse_field(err, value.field->name,
                            "%s %s (the operator can add it with `apt-get install %s`); "
                            "expected %s",
                            language->name, fault, language->package, expected);
    return refuse_field(err, value.field->name, "%s %s; expected %s", language->name, fault,
                        expected);
}

static void show_language(struct field_value value, json_t *body)
{
    put(value, body, json_string((*(const struct language **)value.member)->name));
}

/* In a query "+" is a space, which few who type ?language=c++ have in mind. */
static json_t *language_from_query(json_t *text)
{
    return strcasecmp(json_string_value(text), "c  ") ? json_incref(text) : json_string("c++");
}

const struct field_type language_type = {.set_default = default_language,
                                         .read = read_language,
                                         .check = check_language,
                                         .show = show_language,
                                         .from_query = language_from_query};

/* Arguments and variables, which must fit in what exec can take. */

static void free_strings(void *member)
{
    strings_free(member);
}

/* `name_of` gives the field that a refusal of one item names. */
static int check_exec_list(struct field_value value,
                           struct field_name (*name_of)(struct field_value value, size_t index),
                           struct error *err)
{
    const struct strings *list = value.member;
    for (size_t i = 0, total = 0; i < list->count; i++) {
        size_t size = strlen(list->items[i]);
        total += size;
        if (size > MAX_EXEC_STRING_BYTES)
            return refuse_field(err, name_of(value, i).text,
                                "is %zu bytes, and a program can be given at most %d in one piece;"
                                " send it as stdin or a file",
                                size, MAX_EXEC_STRING_BYTES);
        if (total > MAX_EXEC_LIST_BYTES)
            return refuse_field(err, name_of(value, i).text,
                                "takes the list past %d bytes in all; send it as stdin or a file",
                                MAX_EXEC_LIST_BYTES);
    }
    return 0;
}

static struct field_name name_of_argument(struct field_value value, size_t index)
{
    return field_element(value.field->name, index);
}

static int check_argument_count(struct field_value value, size_t count, struct error *err)
{
    return expect_count(count, (size_t)value.field->max, "arguments", value.field->name, err);
}

static int read_args(struct field_value value, struct fields from, struct error *err)
{
    json_t *array = NULL;
    int r = field_array(from, value.field->name, &array, err);
    if (r >= 0)
        r = check_argument_count(value, json_array_size(array), err);
    for (size_t i = 0; r >= 0 && i < json_array_size(array); i++) {
        const json_t *argument = json_array_get(array, i);
        r = expect_text(argument, name_of_argument(value, i).text, err);
        if (r >= 0)
            strings_add(value.member, json_string_value(argument));
    }
    return r;
}

static int check_args(struct field_value value, struct error *err)
{
    const struct strings *args = value.member;
    int r = check_argument_count(value, args->count, err);
    return r < 0 ? r : check_exec_list(value, name_of_argument, err);
}

static void show_args(struct field_value value, json_t *body)
{
    const struct strings *args = value.member;
    json_t *array = json_array();
    for (size_t i = 0; i < args->count; i++)
        (void)json_array_append_new(array, json_of_text(args->items[i]));
    put(value, body, array);
}

const struct field_type args_type = {
    .read = read_args, .check = check_args, .show = show_args, .free = free_strings};

int field_env(struct fields fields, const char *name, struct strings *env, struct error *err)
{
    struct field_name path = field_name(fields, name);
    json_t *object = NULL, *value;
    /* No refusal quotes "NAME=value", whether it stands for the object or for a name. */
    if (json_is_string(json_member(fields.object, name)))
        return refuse_field(err, path.text, "expected an object such as {\"NAME\": \"value\"}");
    int r = field_object(fields, name, &object, err);
    if (r >= 0)
        r = expect_count(json_object_size(object), MAX_VARIABLES, "entries", path.text, err);
    if (r < 0)
        return r;
    const char *key;
    json_object_foreach(object, key, value)
    {
        if (json_is_null(value))
            continue;
        auto_free char *start = xmemdup(key, strcspn(key, "="));
        struct field_name field = *start ? field_key(path.text, start) : path;
        if (!*key || strchr(key, '='))
            return refuse_field(err, field.text, "a variable's name cannot be empty or hold \"=\"");
        r = expect_text(value, field.text, err);
        if (r < 0)
            return r;
        strings_add_owned(env, xformat("%s=%s", key, json_string_value(value)));
    }
    return 0;
}

static int read_env(struct field_value value, struct fields from, struct error *err)
{
    return field_env(from, value.field->name, value.member, err);
}

static struct field_name name_of_variable(struct field_value value, size_t index)
{
    const char *variable = ((const struct strings *)value.member)->items[index];
    auto_free char *name = xmemdup(variable, strcspn(variable, "="));
    return field_key(value.field->name, name);
}

static int check_env(struct field_value value, struct error *err)
{
    const struct strings *env = value.member;
    for (size_t i = 0; i < env->count; i++)
        if (env->items[i][0] == '=' || !strchr(env->items[i], '='))
            return refuse_field(err, value.field->name, "a variable needs a name and a value");
    int r = expect_count(env->count, MAX_VARIABLES, "entries", value.field->name, err);
    return r < 0 ? r : check_exec_list(value, name_of_variable, err);
}

static void show_env(struct field_value value, json_t *body)
{
    const struct strings *env = value.member;
    json_t *object = json_object();
    for (size_t i = 0; i < env->count; i++) {
        size_t size = strcspn(env->items[i], "=");
        (void)json_object_setn_new(object, env->items[i], size,
                                   json_of_text(env->items[i] + size + 1));
    }
    put(value, body, object);
}

const struct field_type env_type = {.read = read_env,
                                    .check = check_env,
                                    .show = show_env,
                                    .free = free_strings,
                                    .from_query = text_from_query,
                                    .has_keys = true,
                                    .merge = merge_objects};

/* Limits, up to the operator's ceilings. One that is 0 was not asked for. */

static int read_limits(struct field_value value, struct fields from, struct error *err)
{
    struct limits *limits = value.member;
    json_t *object = NULL;
    int r = field_object(from, value.field->name, &object, err);
    if (r < 0 || !object)
        return r;
    struct fields inner = {object, value.field->name};
    r = fields_check(inner, limit_names, err);
    for (int limit = 0; limit < LIMIT_COUNT && r >= 0; limit++)
        if (json_member(object, limit_names[limit]))
            r = field_integer(inner, limit_names[limit], limit_range(limit).min,
                              config.max_limits.of[limit], &limits->of[limit], err);
    return r;
}

static int check_limits(struct field_value value, struct error *err)
{
    const struct limits *limits = value.member;
    int r = 0;
    for (int limit = 0; limit < LIMIT_COUNT && r >= 0; limit++)
        if (limits->of[limit])
            r = expect_range(limits->of[limit], limit_range(limit).min, config.max_limits.of[limit],
                             field_key(value.field->name, limit_names[limit]).text, err);
    return r;
}

static void show_limits(struct field_value value, json_t *body)
{
    const struct limits *limits = value.member;
    json_t *object = json_object();
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (limits->of[limit])
            (void)json_object_set_new(object, limit_names[limit], json_integer(limits->of[limit]));
    put(value, body, object);
}

const struct field_type limits_type = {.read = read_limits,
                                       .check = check_limits,
                                       .show = show_limits,
                                       .from_query = integer_from_query,
                                       .has_keys = true,
                                       .merge = merge_objects};

/* Metadata. It stays JSON, because it is the caller's own and is only ever handed back. */

int field_metadata(struct fields fields, json_t **metadata, struct error *err)
{
    json_t *object = NULL;
    int r = field_object(fields, "metadata", &object, err);
    if (r >= 0)
        r = expect_count(json_object_size(object), MAX_METADATA_KEYS, "entries", "metadata", err);
    if (r < 0 || !object)
        return r;
    json_auto_t *empty = json_object();
    json_decref(*metadata);
    *metadata = merge_objects(empty, object); /* This drops the nulls. */
    return 0;
}

static int read_metadata(struct field_value value, struct fields from, struct error *err)
{
    return field_metadata(from, value.member, err);
}

static int check_metadata_entry(const char *name, const char *key, const json_t *entry,
                                struct error *err)
{
    if (!*key || strlen(key) > MAX_METADATA_KEY_BYTES)
        return refuse_field(err, name, "expected keys of 1 to %d bytes, got one of %zu",
                            MAX_METADATA_KEY_BYTES, strlen(key));
    if (json_is_number(entry) || json_is_boolean(entry))
        return 0;
    struct field_name field = field_key(name, key);
    if (!json_is_string(entry))
        return refuse_value(err, field.text, "a string, a number or a boolean", entry);
    int r =
        expect_count(json_string_length(entry), MAX_METADATA_VALUE_BYTES, "bytes", field.text, err);
    return r < 0 ? r : expect_text(entry, field.text, err);
}

int metadata_check(json_t *metadata, struct error *err)
{
    const char *name = "metadata", *key;
    json_t *entry;
    int r = expect_count(json_object_size(metadata), MAX_METADATA_KEYS, "entries", name, err);
    json_object_foreach(metadata, key, entry)
    {
        if (r >= 0)
            r = check_metadata_entry(name, key, entry, err);
    }
    return r;
}

static int check_metadata(struct field_value value, struct error *err)
{
    return metadata_check(*(json_t **)value.member, err);
}

static void show_metadata(struct field_value value, json_t *body)
{
    json_t *metadata = *(json_t **)value.member;
    put(value, body, metadata ? json_incref(metadata) : json_object());
}

static void free_metadata(void *member)
{
    json_decref(*(json_t **)member);
}

const struct field_type metadata_type = {.read = read_metadata,
                                         .check = check_metadata,
                                         .show = show_metadata,
                                         .free = free_metadata,
                                         .from_query = text_from_query,
                                         .has_keys = true,
                                         .merge = merge_objects};

/* A callback */

static int read_callback(struct field_value value, struct fields from, struct error *err)
{
    static const char *const known[] = {"url", "secret", NULL};
    struct callback *callback = value.member;
    const struct fields fields = {json_member(from.object, value.field->name), value.field->name};
    if (!fields.object)
        return 0;
    int r = fields_check(fields, known, err);
    if (r >= 0)
        r = field_require(fields, "url", err);
    if (r >= 0)
        r = field_text(fields, "url", &callback->url, err);
    return r < 0 ? r : field_text(fields, "secret", &callback->secret, err);
}

static int check_callback(struct field_value value, struct error *err)
{
    const char *secret = ((const struct callback *)value.member)->secret;
    return secret ? webhook_check_secret(secret, "callback.secret", err) : 0;
}

static void show_callback(struct field_value value, json_t *body)
{
    struct callback *callback = value.member;
    json_t *shown = json_pack("{s:s, s:s*}", "url", callback->url, "secret", callback->secret);
    *callback =
        (struct callback){json_text_member(shown, "url"), json_text_member(shown, "secret")};
    put(value, body, shown ? shown : json_null());
}

const struct field_type callback_type = {
    .read = read_callback, .check = check_callback, .show = show_callback};
