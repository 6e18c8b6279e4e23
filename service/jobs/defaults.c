#include "jobs/defaults.h"

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "schema/fields.h"

static json_t *merge_members(json_t *defaults, json_t *own)
{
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

/* NULL where validation will have something to say. */
static char *normal_path_of(const json_t *file)
{
    const char *path = json_text_member(file, "path");
    char *normal = NULL;
    struct error ignored;
    return path && workspace_path(path, "path", &normal, &ignored) >= 0 ? normal : NULL;
}

static json_t *merge_files(json_t *defaults, json_t *own)
{
    json_auto_t *own_paths = json_object();
    for (size_t i = 0; i < json_array_size(own); i++) {
        auto_free char *path = normal_path_of(json_array_get(own, i));
        if (path)
            (void)json_object_set_new(own_paths, path, json_true());
    }
    json_t *merged = json_copy(own);
    for (size_t i = 0; i < json_array_size(defaults); i++) {
        auto_free char *path = normal_path_of(json_array_get(defaults, i));
        if (!path || !json_object_get(own_paths, path))
            (void)json_array_append(merged, json_array_get(defaults, i));
    }
    return merged;
}

static const struct {
    const char *field;
    json_type type;
    json_t *(*merge)(json_t *defaults, json_t *own);
} mergers[] = {
    {"limits", JSON_OBJECT, merge_members},
    {"env", JSON_OBJECT, merge_members},
    {"metadata", JSON_OBJECT, merge_members},
    {"files", JSON_ARRAY, merge_files},
};

json_t *merge_bodies(json_t *defaults, json_t *own)
{
    json_t *merged = merge_members(defaults, own);
    for (size_t i = 0; i < COUNT_OF(mergers); i++) {
        json_t *under = json_object_get(defaults, mergers[i].field);
        json_t *over = json_object_get(own, mergers[i].field);
        if (under && over && json_typeof(under) == mergers[i].type &&
            json_typeof(over) == mergers[i].type)
            (void)json_object_set_new(merged, mergers[i].field, mergers[i].merge(under, over));
    }
    return merged;
}

/* A copy of `object` whose base64 `field` is plain bytes. What is not valid stays as it is. */
static json_t *with_field_decoded(json_t *object, const char *field, const char *encoding_field)
{
    json_t *copy = json_is_object(object) ? json_copy(object) : json_incref(object);
    json_t *content = json_object_get(object, field);
    auto_buffer struct buffer decoded = {0};
    if (bytes_equal(json_bytes(json_object_get(object, encoding_field)), bytes_of("base64")) &&
        json_is_string(content) && base64_parse(&decoded, json_bytes(content))) {
        struct bytes bytes = buffer_bytes(&decoded);
        (void)json_object_set_new(copy, field, json_stringn_nocheck(bytes.data, bytes.size));
        (void)json_object_del(copy, encoding_field);
    }
    return copy;
}

static json_t *decode(json_t *body)
{
    json_t *decoded = with_field_decoded(body, "stdin", "stdin_encoding");
    json_t *files = json_object_get(body, "files");
    if (json_is_array(files)) {
        json_t *plain = json_array();
        for (size_t i = 0; i < json_array_size(files); i++)
            (void)json_array_append_new(
                plain, with_field_decoded(json_array_get(files, i), "content", "encoding"));
        (void)json_object_set_new(decoded, "files", plain);
    }
    return decoded;
}

struct batch_defaults *batch_defaults_create(int64_t number, const struct terms *terms,
                                             json_t *body)
{
    struct batch_defaults *defaults = NEW(struct batch_defaults);
    *defaults = (struct batch_defaults){1, number, *terms, json_incref(body), decode(body)};
    return defaults;
}

struct batch_defaults *batch_defaults_retain(struct batch_defaults *defaults)
{
    defaults->references++;
    return defaults;
}

void batch_defaults_release(struct batch_defaults *defaults)
{
    if (!defaults || --defaults->references > 0)
        return;
    json_decref(defaults->body);
    json_decref(defaults->decoded);
    budget_give(&body_budget, defaults->held_bytes);
    free(defaults);
}

int batch_defaults_parse(const struct batch_defaults *defaults, json_t *own,
                         struct job_request **ret, struct error *err)
{
    json_auto_t *merged = merge_bodies(defaults->decoded, own);
    /* A job that names one of this pair gets the other as it was sent. */
    static const char *const pair[] = {"stdin", "stdin_encoding"};
    for (size_t i = 0; i < COUNT_OF(pair); i++) {
        json_t *sent = json_member(defaults->body, pair[i]);
        if (sent && !json_member(own, pair[i]) && json_member(own, pair[1 - i]))
            (void)json_object_set(merged, pair[i], sent);
    }
    return job_request_parse(merged, REQUEST_BATCH_JOB, &defaults->terms.caller,
                             &defaults->terms.limits, ret, err);
}
