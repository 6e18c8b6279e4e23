#include "schema/fields.h"

#include <limits.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/json.h"
#include "base/text.h"

enum {
    /* The kernel takes 128 KiB for one string with its NUL, and 2 MiB for all with their pointers.
     * These leave room for the sandbox's own. */
    EXEC_STRING_MOST_BYTES = (128 << 10) - 1,
    EXEC_LIST_MOST_BYTES = 512 << 10,
    ARGS_MOST = 16384,
    ENV_MOST = 1024,

    METADATA_MOST = 64,
    METADATA_KEY_MOST_BYTES = 128,
    METADATA_VALUE_MOST_BYTES = 4096,

    PATH_MOST_BYTES = 1024,
};

/* Adds `text`, which it takes over, to a list for exec whose size so far is `*total`. */
static int add_exec_string(struct strings *list, char *text, size_t *total, const char *field,
                           struct error *err)
{
    strings_add_owned(list, text);
    size_t size = strlen(text);
    *total += size;
    if (size > EXEC_STRING_MOST_BYTES)
        return refuse_field(err, field,
                            "is %zu bytes, and a program can be given at most %d in one piece;"
                            " send it as stdin or a file",
                            size, EXEC_STRING_MOST_BYTES);
    if (*total > EXEC_LIST_MOST_BYTES)
        return refuse_field(err, field,
                            "takes the list past %d bytes in all; send it as stdin or a file",
                            EXEC_LIST_MOST_BYTES);
    return 0;
}

int field_args(struct fields fields, struct strings *args, struct error *err)
{
    json_t *array = NULL;
    int r = field_array(fields, "args", &array, err);
    if (r < 0 || !array)
        return r;
    struct field_name path = field_name(fields, "args");
    if (json_array_size(array) > ARGS_MOST)
        return refuse_field(err, path.text, "expected at most %d arguments, got %zu", ARGS_MOST,
                            json_array_size(array));
    size_t total = 0;
    for (size_t i = 0; i < json_array_size(array) && r >= 0; i++) {
        const json_t *arg = json_array_get(array, i);
        struct field_name field = field_element(path.text, i);
        r = expect_text(arg, field.text, err);
        if (r >= 0)
            r = add_exec_string(args, xstrdup(json_string_value(arg)), &total, field.text, err);
    }
    return r;
}

/* An object whose keys are the caller's to choose. */
static int field_map(struct fields fields, const char *name, size_t most, json_t **map,
                     struct error *err)
{
    int r = field_object(fields, name, map, err);
    if (r >= 0 && json_object_size(*map) > most)
        return refuse_field(err, field_name(fields, name).text,
                            "expected at most %zu entries, got %zu", most, json_object_size(*map));
    return r;
}

int field_env(struct fields fields, struct strings *env, struct error *err)
{
    json_t *map = NULL;
    int r = field_map(fields, "env", ENV_MOST, &map, err);
    if (r < 0 || !map)
        return r;
    struct field_name path = field_name(fields, "env");
    size_t total = 0;
    const char *name;
    json_t *value;
    json_object_foreach(map, name, value)
    {
        if (json_is_null(value))
            continue;
        struct field_name field = field_name((struct fields){map, path.text}, name);
        if (!*name || strchr(name, '='))
            return refuse_field(err, *name ? field.text : path.text,
                                "a variable's name cannot be empty or hold \"=\"");
        r = expect_text(value, field.text, err);
        if (r >= 0)
            r = add_exec_string(env, xformat("%s=%s", name, json_string_value(value)), &total,
                                field.text, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int field_limits(struct fields fields, struct limits *limits, struct error *err)
{
    json_t *object = NULL;
    int r = field_object(fields, "limits", &object, err);
    if (r < 0 || !object)
        return r;
    struct field_name path = field_name(fields, "limits");
    struct fields inner = {object, path.text};
    r = fields_check(inner, limit_names, err);
    for (int limit = 0; limit < LIMIT_COUNT && r >= 0; limit++)
        r = field_integer(inner, limit_names[limit], limit_range(limit).least,
                          config.max_limits.of[limit], &limits->of[limit], err);
    return r;
}

static int check_metadata_entry(struct fields map, const char *key, const json_t *value,
                                struct error *err)
{
    if (!*key || strlen(key) > METADATA_KEY_MOST_BYTES)
        return refuse_field(err, map.path, "expected keys of 1 to %d bytes, got one of %zu",
                            METADATA_KEY_MOST_BYTES, strlen(key));
    if (json_is_number(value) || json_is_boolean(value))
        return 0;
    struct field_name field = field_name(map, key);
    if (!json_is_string(value))
        return refuse_value(err, field.text, "a string, a number or a boolean", value);
    if (json_string_length(value) > METADATA_VALUE_MOST_BYTES)
        return refuse_field(err, field.text, "expected at most %d bytes, got %zu",
                            METADATA_VALUE_MOST_BYTES, json_string_length(value));
    return expect_text(value, field.text, err);
}

int field_metadata(struct fields fields, json_t **metadata, struct error *err)
{
    json_t *map = NULL;
    int r = field_map(fields, "metadata", METADATA_MOST, &map, err);
    if (r < 0 || !map)
        return r;
    struct field_name path = field_name(fields, "metadata");
    json_auto_t *present = json_object();
    const char *key;
    json_t *value;
    json_object_foreach(map, key, value)
    {
        if (json_is_null(value))
            continue;
        r = check_metadata_entry((struct fields){map, path.text}, key, value, err);
        if (r < 0)
            return r;
        (void)json_object_set(present, key, value);
    }
    *metadata = TAKE(present);
    return 0;
}

/* Names that are nowhere near ours in spelling. */
static const struct slip {
    const char *typed, *meant;
} slips[] = {
    {"source", "code"}, {"source_code", "code"}, {"script", "code"},  {"program", "code"},
    {"input", "stdin"}, {"arguments", "args"},   {"env_vars", "env"}, {"tags", "metadata"},
};

/* The limit that a name such as "timeout", "timeoutMs" or "memory_limit" means, or NULL. */
static const char *limit_meant_by(const char *name)
{
    if (name_index(limit_names, name) >= 0)
        return name;
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (!strncasecmp(name, limit_names[limit], strcspn(limit_names[limit], "_")))
            return limit_names[limit];
    return NULL;
}

/* Fields that a program's body is expected to have, and that belong on another route. */
static const struct stray {
    const char *typed, *advice;
} strays[] = {
    {"packages", "PUT /environments/{name} installs packages, and `environment` names it"},
    {"requirements", "PUT /environments/{name} installs packages, and `environment` names it"},
    {"session_id", "a call of a session goes to POST /sessions/{id}/execute"},
    {"jobs", "several jobs go to POST /batch"},
    {"refresh", "it is for POST /analyze"},
};

static int refuse_if_slip(struct fields fields, const char *name, const char *const *known,
                          struct error *err)
{
    const char *limit = limit_meant_by(name);
    if (limit && name_index(known, "limits") >= 0)
        return refuse_field(err, field_name(fields, name).text,
                            "unknown field; the nearest is %s.%s, as in {\"limits\": {\"%s\": N}}",
                            field_name(fields, "limits").text, limit, limit);
    for (size_t i = 0; i < COUNT_OF(slips); i++)
        if (!strcmp(name, slips[i].typed) && name_index(known, slips[i].meant) >= 0)
            return refuse_field(err, field_name(fields, name).text,
                                "unknown field; the nearest is %s",
                                field_name(fields, slips[i].meant).text);
    for (size_t i = 0; i < COUNT_OF(strays); i++)
        if (!strcmp(name, strays[i].typed))
            return refuse_field(err, field_name(fields, name).text,
                                "unknown field; %s. The nearest here is %s", strays[i].advice,
                                nearest_name(known, name));
    return 0;
}

int fields_check_body(struct fields fields, const char *const *known, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach((json_t *)fields.object, name, value)
    {
        bool is_unknown = !json_is_null(value) && name_index(known, name) < 0;
        int r = is_unknown ? refuse_if_slip(fields, name, known, err) : 0;
        if (r < 0)
            return r;
    }
    return fields_check(fields, known, err);
}

/* Takes one step of a path from `at`, which is empty or starts with "/". False above the top. */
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
    if (strlen(path) > PATH_MOST_BYTES)
        return refuse_field(err, field, "expected a path of at most %d bytes, got %zu",
                            PATH_MOST_BYTES, strlen(path));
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
