#include "base/secret_variables.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"

enum {
    /* A shorter value, as in MAX_TOKENS=1, would be found in every other sentence. */
    MIN_MASKED_BYTES = 4,
    /* This much of a value's start is masked even where the rest does not follow. */
    MIN_PREFIX_BYTES = 16,
};

bool is_secret_variable(const char *name)
{
    static const char *const words[] = {"KEY", "TOKEN", "SECRET", "PASSWORD", "CREDENTIAL"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasestr(name, words[i]))
            return true;
    return false;
}

json_t *secret_variables_of(const json_t *body)
{
    json_t *env = json_object_get(body, "env"), *secrets = NULL, *value;
    const char *name;
    json_object_foreach(env, name, value)
    {
        if (json_is_null(value) || !is_secret_variable(name))
            continue;
        secrets = secrets ? secrets : json_object();
        (void)json_object_set(secrets, name, value);
    }
    return secrets;
}

const char *callback_secret_of(const json_t *body)
{
    return json_text_member(json_object_get(body, "callback"), "secret");
}

json_t *without_secret_values(json_t *body)
{
    json_t *copy = json_copy(body), *env = json_copy(json_object_get(body, "env")), *value;
    const char *name;
    json_object_foreach(env, name, value)
    {
        if (is_secret_variable(name))
            (void)json_object_set_new(env, name, json_null());
    }
    if (env)
        (void)json_object_set_new(copy, "env", env);
    if (callback_secret_of(body)) {
        json_t *callback = json_copy(json_object_get(body, "callback"));
        (void)json_object_set_new(callback, "secret", json_null());
        (void)json_object_set_new(copy, "callback", callback);
    }
    return copy;
}

/* A host name may arrive in lower case, and a finding turns control characters into spaces. */
static int folded(char character)
{
    return character && (unsigned char)character < ' ' ? ' ' : tolower((unsigned char)character);
}

/* Returns how many bytes at the start of `text` quote `secret`, or 0. Long quotations are cut
 * short, so the start of the secret also counts where the text breaks off. */
static size_t quoted_size(const char *text, const char *secret)
{
    size_t size = 0;
    while (secret[size] && folded(text[size]) == folded(secret[size]))
        size++;
    bool is_cut = !text[size] || !strncmp(text + size, "…", strlen("…"));
    bool is_quoted = !secret[size] || is_cut || size >= MIN_PREFIX_BYTES;
    return is_quoted && size >= MIN_MASKED_BYTES ? size : 0;
}

static void list_secret_values(const struct strings *env, struct strings *values)
{
    for (size_t i = 0; i < env->count; i++) {
        const char *equals = strchrnul(env->items[i], '=');
        auto_free char *name = xmemdup(env->items[i], (size_t)(equals - env->items[i]));
        if (*equals && is_secret_variable(name))
            strings_add(values, equals + 1);
    }
}

static char *mask_values(const char *text, const struct strings *values)
{
    struct buffer masked = {0};
    buffer_add_text(&masked, "");
    /* Every position is tried, also inside a match, since two secrets may overlap. */
    for (size_t at = 0, masked_end = 0; text[at]; at++) {
        bool was_masked = at < masked_end;
        for (size_t i = 0; i < values->count; i++) {
            size_t end = at + quoted_size(text + at, values->items[i]);
            masked_end = MAX(masked_end, end);
        }
        if (at >= masked_end)
            buffer_add(&masked, text + at, 1);
        else if (!was_masked)
            buffer_add_text(&masked, "****");
    }
    return buffer_take(&masked);
}

char *mask_secrets(const char *text, const struct strings *env)
{
    auto_strings struct strings values = {0};
    list_secret_values(env, &values);
    return mask_values(text, &values);
}

/* NOLINTNEXTLINE(misc-no-recursion): the service made the value, and it is three levels deep. */
static void mask_members(json_t *value, const struct strings *values)
{
    static const char *const quoting[] = {"reason", "message", "target", "error"};
    static const char *const nested[] = {"findings", "llm"};
    for (size_t i = 0; i < json_array_size(value); i++)
        mask_members(json_array_get(value, i), values);
    if (!json_is_object(value))
        return;
    for (size_t i = 0; i < COUNT_OF(nested); i++)
        mask_members(json_object_get(value, nested[i]), values);
    for (size_t i = 0; i < COUNT_OF(quoting); i++) {
        const char *text = json_text_member(value, quoting[i]);
        auto_free char *masked = text ? mask_values(text, values) : NULL;
        if (text && strcmp(text, masked) != 0)
            (void)json_object_set_new(value, quoting[i], json_of_text(masked));
    }
}

void mask_secrets_in_json(json_t *value, const struct strings *env)
{
    auto_strings struct strings values = {0};
    list_secret_values(env, &values);
    if (values.count)
        mask_members(value, &values);
}
