#include "api/http/router.h"

#include <microhttpd.h>

#include "base/alloc.h"
#include "base/text.h"

enum { MOST_CAPTURES = 4 };

struct fit {
    size_t fixed_size; /* how much of the path the pattern spells out */
    size_t capture_count;
    struct {
        struct bytes name, text;
    } captures[MOST_CAPTURES];
};

static struct route_group *groups; /* complete before main() */

void routes_register(struct route_group *group)
{
    group->next = groups;
    groups = group;
}

const struct route_group *router_groups(void)
{
    return groups;
}

static bool fits(const char *pattern, const char *path, struct fit *fit)
{
    fit->fixed_size = fit->capture_count = 0;
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            fit->fixed_size++;
            continue;
        }
        struct bytes name = {pattern + 1, strcspn(pattern + 1, ".}")};
        bool takes_rest = name.data[name.size] == '.';
        struct bytes text = {path, strcspn(path, takes_rest ? "" : "/")};
        if (!text.size || fit->capture_count == MOST_CAPTURES)
            return false;
        fit->captures[fit->capture_count].name = name;
        fit->captures[fit->capture_count++].text = text;
        pattern = strchr(pattern, '}') + 1;
        path += text.size;
    }
    return !*path;
}

bool path_is_under(const char *path, const char *prefix)
{
    size_t size = strlen(prefix);
    return !strncmp(path, prefix, size) && (path[size] == '/' || !path[size]);
}

static const struct protocol *protocol_by_prefix(const char *path)
{
    const struct protocol *closest = &native_protocol;
    for (const struct route_group *group = groups; group; group = group->next) {
        const char *prefix = group->protocol->prefix;
        if (prefix && path_is_under(path, prefix) && strlen(prefix) > strlen(closest->prefix))
            closest = group->protocol;
    }
    return closest;
}

struct route_match router_find(const char *method, const char *path)
{
    if (!strcmp(method, "HEAD"))
        method = "GET";
    struct route_match best = {0};
    size_t best_size = 0;
    for (const struct route_group *group = groups; group; group = group->next) {
        for (size_t i = 0; i < group->count; i++) {
            const struct route *route = &group->routes[i];
            struct fit fit;
            if (!fits(route->pattern, path, &fit) || fit.fixed_size < best_size)
                continue;
            if (fit.fixed_size > best_size)
                best = (struct route_match){NULL, group->protocol, true};
            if (!strcmp(route->method, method))
                best = (struct route_match){route, group->protocol, true};
            best_size = fit.fixed_size;
        }
    }
    if (!best.protocol)
        best.protocol = protocol_by_prefix(path);
    return best;
}

void router_add_methods(struct buffer *out, const char *path)
{
    static const char *const methods[] = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"};
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (router_find(methods[i], path).route)
            buffer_format(out, "%s, ", methods[i]);
    buffer_add_text(out, "OPTIONS");
}

const char *router_nearest(const char *path)
{
    auto_buffer struct buffer patterns = {0};
    for (const struct route_group *group = groups; group; group = group->next)
        for (size_t i = 0; i < group->count; i++)
            buffer_add(&patterns, &group->routes[i].pattern, sizeof(const char *));
    buffer_add(&patterns, &(const char *){NULL}, sizeof(const char *));
    return nearest_name((const void *)patterns.data, path);
}

json_t *percent_decode(struct bytes text)
{
    auto_free char *decoded = xmemdup(text.data, text.size);
    size_t size = MHD_http_unescape(decoded);
    return strlen(decoded) == size ? json_stringn(decoded, size) : NULL;
}

int router_capture(const char *pattern, const char *path, json_t **ret, struct error *err)
{
    struct fit fit;
    json_auto_t *captures = fits(pattern, path, &fit) && fit.capture_count ? json_object() : NULL;
    for (size_t i = 0; captures && i < fit.capture_count; i++) {
        auto_free char *name = xmemdup(fit.captures[i].name.data, fit.captures[i].name.size);
        if (json_object_set_new(captures, name, percent_decode(fit.captures[i].text)) < 0)
            return refuse_field(err, name, "expected percent-encoded UTF-8 without %%00");
    }
    *ret = json_incref(captures);
    return 0;
}
