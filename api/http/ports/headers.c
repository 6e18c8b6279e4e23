#include "api/http/ports/headers.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/codec.h"
#include "keys/keys.h"
#include "network/gateway/http_headers.h"
#include "network/hosts.h"

/* Returns what takes the header's place, to free(), or NULL to drop it. */
typedef char *header_change(const char *header, const struct port_names *names);

static void change_each(struct strings *headers, header_change *change,
                        const struct port_names *names)
{
    auto_strings struct strings old = *headers;
    *headers = (struct strings){0};
    for (size_t i = 0; i < old.count; i++) {
        char *changed = change(old.items[i], names);
        if (changed)
            strings_add_owned(headers, changed);
    }
}

static void set(struct strings *headers, const char *name, const char *value)
{
    (void)headers_remove(headers, name);
    headers_add(headers, bytes_of(name), bytes_of(value));
}

static bool starts_with(const char *text, const char *start)
{
    return !strncasecmp(text, start, strlen(start));
}

static bool starts_with_any(const char *text, const char *const *starts)
{
    while (*starts && !starts_with(text, *starts))
        starts++;
    return *starts;
}

/* If the URL is at that host, by either scheme, returns what follows the host. */
static const char *after_host(const char *url, const char *host)
{
    static const char *const starts[] = {"http://", "https://", "//"};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (!starts_with(url, starts[i]) || !starts_with(url + strlen(starts[i]), host))
            continue;
        const char *rest = url + strlen(starts[i]) + strlen(host);
        return !*rest || strchr("/?#", *rest) ? rest : NULL;
    }
    return NULL;
}

static char *with_origin(const char *header, const char *scheme, const char *host, const char *rest)
{
    return xformat("%.*s: %s://%s%s", (int)header_name(header).size, header, scheme, host, rest);
}

/* To the server */

static bool hides_host(const struct port_names *names)
{
    return strcmp(names->host, names->inner_host) != 0;
}

/* An app may have credentials of its own in these headers, so only Cordon's are taken out. */
static bool has_our_credential(const char *header)
{
    static const char *const names[] = {"Authorization", "X-API-Key",      "X-Access-Token",
                                        "X-Auth-Token",  "X-RapidAPI-Key", NULL};
    if (!header_is_among(header, names))
        return false;
    const char *value = header_value(header), *after_scheme = value + strcspn(value, " ");
    after_scheme += strspn(after_scheme, " ");
    auto_buffer struct buffer pair = {0};
    if (!starts_with(value, "Basic ") || !base64_parse(&pair, bytes_of(after_scheme)) || !pair.size)
        return keys_recognise(value) || keys_recognise(after_scheme);
    char *password = pair.data;
    const char *user = strsep(&password, ":");
    return keys_recognise(user) || keys_recognise(password);
}

/* Only the port's own origin is renamed, so the server can still tell a request from another site.
 */
static char *change_inward(const char *header, const struct port_names *names)
{
    static const char *const dropped[] = {
        "Cordon-",           "E2b-Sandbox-",         "E2B-Traffic-Access-Token:",
        "Forwarded:",        "X-Forwarded-Host:",    "X-Forwarded-Proto:",
        "X-Forwarded-Port:", "Proxy-Authorization:", NULL,
    };
    if (starts_with_any(header, dropped) || has_our_credential(header))
        return NULL;
    bool is_url = header_is(header, "Origin") || header_is(header, "Referer");
    const char *rest =
        is_url && hides_host(names) ? after_host(header_value(header), names->host) : NULL;
    return rest ? with_origin(header, "http", names->inner_host, rest) : xstrdup(header);
}

void port_headers_inward(struct strings *headers, const struct port_names *names, const char *peer)
{
    const char *origin = headers_get(headers, "Origin");
    const char *earlier = headers_get(headers, "X-Forwarded-For");
    auto_free char *peers = earlier ? xformat("%s, %s", earlier, peer) : xstrdup(peer);
    bool renames_origin = origin && hides_host(names) && after_host(origin, names->host);
    change_each(headers, change_inward, names);
    set(headers, "Host", names->inner_host);
    set(headers, "X-Forwarded-For", peers);
    /* Frameworks check Origin against these two where they are present. */
    if (!renames_origin) {
        set(headers, "X-Forwarded-Host", names->host);
        set(headers, "X-Forwarded-Proto", names->scheme);
    }
}

/* To the visitor */

/* Without a Domain, a cookie is the port's alone. With one, it could be every port's. */
static char *without_domain(const char *header)
{
    struct buffer kept = {0};
    for (size_t size; *header; header += size) {
        size = 1 + strcspn(header + 1, ";");
        struct bytes name = bytes_trim((struct bytes){header + 1, strcspn(header + 1, "=;")});
        if (*header != ';' || name.size != strlen("Domain") || !starts_with(name.data, "Domain"))
            buffer_add(&kept, header, size);
    }
    return buffer_take(&kept);
}

static const char *after_own_host(const char *url, const struct port_names *names)
{
    static const char *const loopbacks[] = {"localhost", "127.0.0.1", "0.0.0.0", "[::1]", "[::]"};
    const char *rest = after_host(url, names->inner_host);
    rest = rest ? rest : after_host(url, names->host);
    for (size_t i = 0; !rest && i < COUNT_OF(loopbacks); i++) {
        auto_free char *host = xformat("%s:%d", loopbacks[i], names->port);
        rest = after_host(url, host);
        if (!rest && names->port == HTTP_PORT)
            rest = after_host(url, loopbacks[i]);
    }
    return rest;
}

static char *change_outward(const char *header, const struct port_names *names)
{
    /* Clear-Site-Data empties the cookies of the whole domain, Alt-Svc would move the origin to
     * another server, and the rest are orders to a proxy in front. */
    static const char *const dropped[] = {
        "Clear-Site-Data:", "Alt-Svc:", "X-Accel-", "X-Sendfile:", "Cordon-", NULL,
    };
    static const char *const urls[] = {"Location", "Content-Location",
                                       "Access-Control-Allow-Origin", NULL};
    if (starts_with_any(header, dropped))
        return NULL;
    if (header_is(header, "Set-Cookie"))
        return without_domain(header);
    bool is_url = header_is_among(header, urls);
    const char *rest = is_url ? after_own_host(header_value(header), names) : NULL;
    return rest ? with_origin(header, names->scheme, names->host, rest) : xstrdup(header);
}

void port_headers_outward(struct strings *headers, const struct port_names *names)
{
    change_each(headers, change_outward, names);
    /* This keeps two ports' pages from joining through document.domain. */
    set(headers, "Origin-Agent-Cluster", "?1");
    /* The host name is a credential, which browsers would send to every site that a page uses. */
    if (!headers_get(headers, "Referrer-Policy"))
        set(headers, "Referrer-Policy", "same-origin");
}

/* A CDN obeys these before Cache-Control, and would keep the answer under a URL of the API. */
static char *drop_orders_to_caches(const char *header,
                                   __attribute__((unused)) const struct port_names *names)
{
    auto_free char *name = xmemdup(header, header_name(header).size);
    bool is_order = strcasestr(name, "Cache-Control") || header_is(header, "Surrogate-Control") ||
                    header_is(header, "Edge-Control");
    return is_order ? NULL : xstrdup(header);
}

void port_headers_disarm(struct strings *headers)
{
    change_each(headers, drop_orders_to_caches, NULL);
    set(headers, "Cache-Control", "no-store");
    set(headers, "Content-Security-Policy", "sandbox");
}
