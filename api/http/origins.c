#include "api/http/origins.h"

#include "api/http/address.h"
#include "base/cleanup.h"
#include "keys/keys.h"

static const char *authority_of(const char *origin)
{
    const char *separator = strstr(origin, "://");
    return separator ? separator + strlen("://") : "";
}

int origins_check_config(struct error *err)
{
    for (size_t i = 0; i < config.cors_origins.count; i++) {
        const char *origin = config.cors_origins.items[i], *authority = authority_of(origin);
        bool is_any = !strcmp(origin, "*");
        if (is_any && !keys_are_required())
            return refuse_field(err, "--cors-origin",
                                "* would let every web page run code here; make a key first");
        if (!is_any && (!*authority || strpbrk(authority, "/*?# ")))
            return refuse_field(err, "--cors-origin",
                                "expected an origin such as https://app.example:8443, with no "
                                "path or trailing slash, got \"%s\"",
                                origin);
    }
    return 0;
}

static bool is_listed(const char *origin)
{
    for (size_t i = 0; i < config.cors_origins.count; i++) {
        const char *listed = config.cors_origins.items[i];
        if (!strcasecmp(listed, origin) || !strcmp(listed, "*"))
            return true;
    }
    return false;
}

int origins_check(const struct request *request, struct error *err)
{
    const char *origin = request_header(request, "Origin"), *host = request_header(request, "Host");
    if (!origin || is_listed(origin) || (host && *host && !strcasecmp(authority_of(origin), host)))
        return 0;
    return refuse(err, ERROR_FORBIDDEN,
                  "Pages of the origin %s may not call this service; --cors-origin allows one",
                  origin);
}

int origins_guard_keyless(const struct request *request, struct error *err)
{
    const char *host = request_header(request, "Host");
    if (host && !authority_is_local(host, config.listen))
        return refuse(err, ERROR_FORBIDDEN,
                      "The Host %s is not this machine's loopback. To serve other names, make a "
                      "key: cordon keys create NAME",
                      host);
    return origins_check(request, err);
}

static void add_preflight_headers(struct request *request)
{
    const char *headers = request_header(request, "Access-Control-Request-Headers");
    if (headers)
        respond_header(request, "Access-Control-Allow-Headers", headers);
    if (request_header(request, "Access-Control-Request-Private-Network"))
        respond_header(request, "Access-Control-Allow-Private-Network", "true");
    /* All of them, so that a page can read the 405 for a wrong one. */
    respond_header(request, "Access-Control-Allow-Methods", "GET, HEAD, POST, PUT, PATCH, DELETE");
    respond_header(request, "Access-Control-Max-Age", "7200");
}

void origins_add_headers(struct request *request)
{
    if (!config.cors_origins.count)
        return;
    respond_header(request, "Vary", "Origin");
    const char *origin = request_header(request, "Origin");
    if (!origin || !is_listed(origin))
        return;
    respond_header(request, "Access-Control-Allow-Origin", origin);
    if (request_method_is(request, "OPTIONS"))
        add_preflight_headers(request);
    else
        respond_header(request, "Access-Control-Expose-Headers",
                       "Location, Retry-After, Allow, Content-Disposition, WWW-Authenticate");
}
