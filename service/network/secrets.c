#include "network/secrets.h"

#include <ctype.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "base/log.h"
#include "store/secrets.h"

bool is_secret_name(const char *name)
{
    size_t size = 0;
    while (isalnum((unsigned char)name[size]) || name[size] == '_')
        size++;
    return size && size <= SECRET_NAME_MAX && !name[size] && !isdigit((unsigned char)*name);
}

/* A placeholder is no secret, since it works only in a sandbox that was granted the secret. It is
 * always the same, and has only characters that pass through a shell, a URL and JSON as they are.
 */
static char *secret_placeholder(const char *owner, const char *name)
{
    char digest[SHA256_HEX_SIZE];
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    fingerprint_add(&fingerprint, bytes_of(owner));
    fingerprint_add(&fingerprint, bytes_of(name));
    fingerprint_end(&fingerprint, digest);
    return xformat("cordon_placeholder_%.32s", digest);
}

int secrets_add_variables(const char *owner, const struct strings *names, struct strings *env,
                          struct error *err)
{
    for (size_t i = 0; i < names->count; i++) {
        auto_free char *placeholder = secret_placeholder(owner, names->items[i]);
        const char *given = variables_get(env, names->items[i]);
        if (given && strcmp(given, placeholder) != 0)
            return refuse_field(err, "secrets", "%s is also in `env`; leave out one of the two",
                                names->items[i]);
        variables_set(env, names->items[i], placeholder);
    }
    return 0;
}

/* A secret goes only over HTTPS, so a host without a port means that port alone. */
static void add_hosts(const json_t *description, struct strings *patterns)
{
    const json_t *hosts = json_object_get(description, "hosts");
    for (size_t i = 0; i < json_array_size(hosts); i++) {
        const char *host = json_string_value(json_array_get(hosts, i));
        auto_free char *pattern =
            strchr(host, ':') ? xstrdup(host) : xformat("%s:%d", host, HTTPS_PORT);
        if (!strings_contain(patterns, pattern))
            strings_add_owned(patterns, TAKE(pattern));
    }
}

int secret_add_hosts(const char *owner, const char *name, struct strings *patterns,
                     struct error *err)
{
    json_auto_t *description = NULL;
    int r = secret_records_get(owner, name, &description, NULL, err);
    if (r >= 0)
        add_hosts(description, patterns);
    return r;
}

struct secret_list *secret_list_new(const char *owner, const struct strings *names)
{
    struct secret_list *secrets = NEW(struct secret_list);
    (void)snprintf(secrets->owner, sizeof secrets->owner, "%s", owner);
    for (size_t i = 0; i < names->count && i < MAX_SECRETS_IN_USE; i++)
        secrets->of[secrets->count++] = (struct secret){
            xstrdup(names->items[i]), secret_placeholder(owner, names->items[i]), xstrdup("")};
    return secrets;
}

static bool are_equal(const struct strings *left, const struct strings *right)
{
    for (size_t i = 0; i < left->count && i < right->count; i++)
        if (strcmp(left->items[i], right->items[i]) != 0)
            return false;
    return left->count == right->count;
}

/* A deleted secret keeps its hosts and headers, so that a use of its placeholder can be explained.
 */
static struct secret read_secret(const char *owner, const struct secret *known, bool *has_failed)
{
    struct secret secret = secret_copy(known);
    struct buffer value = {0};
    json_auto_t *description = NULL;
    struct error err;
    if (secret_records_get(owner, known->name, &description, &value, &err) >= 0) {
        strings_free(&secret.hosts);
        strings_free(&secret.headers);
    } else if (err.kind != ERROR_NOT_FOUND) {
        log_error("cannot read a secret: %s", err.message);
        *has_failed = true;
    }
    free(secret.value);
    secret.value = buffer_take(&value);
    add_hosts(description, &secret.hosts);
    const json_t *headers = json_object_get(description, "headers");
    for (size_t i = 0; i < json_array_size(headers); i++)
        strings_add(&secret.headers, json_string_value(json_array_get(headers, i)));
    return secret;
}

bool secret_list_load(struct secret_list *secrets, bool *has_failed)
{
    bool any_changed = false;
    for (struct secret *known = secrets->of; known < secrets->of + secrets->count; known++) {
        struct secret fresh = read_secret(secrets->owner, known, has_failed);
        bool changed = strcmp(fresh.value, known->value) != 0 ||
                       !are_equal(&fresh.hosts, &known->hosts) ||
                       !are_equal(&fresh.headers, &known->headers);
        fresh.version += changed;
        any_changed = any_changed || changed;
        secret_clear(known);
        *known = fresh;
    }
    return any_changed;
}
