#include "api/http/routing/access.h"

#include "api/http/routing/hosts.h"
#include "api/http/server/address.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/json.h"
#include "keys/keys.h"

/* Keys and tokens */

/* Returns what follows the scheme in the Authorization header, or NULL for another scheme. */
static const char *credentials_of(const struct request *request, const char *scheme)
{
    const char *value = request_header(request, "Authorization");
    size_t size = strlen(scheme);
    if (!value || strncasecmp(value, scheme, size) != 0 || value[size] != ' ')
        return NULL;
    return value + size + strspn(value + size, " ");
}

/* Not every libmicrohttpd drops the white space after a header's value. */
static char *copy_trimmed(const char *text)
{
    size_t size = strlen(text);
    while (size && strchr(" \t", text[size - 1]))
        size--;
    return xmemdup(text, size);
}

char *basic_credentials(const struct request *request)
{
    const char *encoded = credentials_of(request, "Basic");
    auto_buffer struct buffer pair = {0};
    if (!encoded || !base64_parse(&pair, bytes_of(encoded)))
        return NULL;
    const char *text = buffer_bytes(&pair).data;
    return strchr(text, ':') && strlen(text) == pair.size ? xstrdup(text) : NULL;
}

/* X-API-Key comes first, since a proxy may use Authorization for its own purposes. */
static char *presented_key(const struct request *request)
{
    const char *key = request_header(request, "X-API-Key");
    key = key && *key ? key : credentials_of(request, "Bearer");
    if (key)
        return copy_trimmed(key);
    auto_free char *pair = basic_credentials(request);
    const char *password = pair ? strchr(pair, ':') + 1 : "";
    return *password ? xstrdup(password) : NULL;
}

/* A browser sends no Origin for an image, a script or a frame, and without keys nothing else would
 * stop such a request. A link that a person follows is let through. */
static int refuse_embedding(const struct request *request, struct error *err)
{
    const char *site = request_header(request, "Sec-Fetch-Site");
    const char *use = request_header(request, "Sec-Fetch-Dest");
    bool is_foreign = site && (!strcmp(site, "cross-site") ||
                               (!strcmp(site, "same-site") && request->host.kind != HOST_API));
    if (!is_foreign || request_header(request, "Origin") || (use && !strcmp(use, "document")))
        return 0;
    return refuse(err, ERROR_FORBIDDEN,
                  "A page of another site may embed a job's files only with its ?token=");
}

int count_against_rate(struct request *request, struct error *err)
{
    int r = request->is_counted ? 0 : keys_count_request(&request->caller, err);
    request->is_counted = r >= 0;
    return r;
}

int authenticate_key(struct request *request, enum access access, struct error *err)
{
    return authenticate_given_key(request, NULL, access, err);
}

int authenticate_given_key(struct request *request, const char *given, enum access access,
                           struct error *err)
{
    static const struct {
        enum role role; /* An admin may call every route too. */
        const char *wanted;
    } needs[] = {
        [ACCESS_ADMIN] = {ROLE_ADMIN, "an admin"},
        [ACCESS_METRICS] = {ROLE_METRICS, "a metrics or an admin"},
        [ACCESS_KEY] = {ROLE_USER, "a user or an admin"},
    };
    auto_free char *key = given ? copy_trimmed(given) : presented_key(request);
    int r = keys_authenticate(key, &request->caller, err);
    if (r >= 0)
        r = count_against_rate(request, err);
    if (r < 0)
        return r;
    /* The dispatcher skips this guard when it cannot tell whether there are keys. */
    if (!*request->caller.owner)
        return (r = origins_guard_keyless(request, err)) < 0 ? r : refuse_embedding(request, err);
    enum role role = request->caller.role;
    if (role != ROLE_ADMIN && role != needs[access].role)
        return refuse(err, ERROR_FORBIDDEN, "This route takes %s key, and this is a %s key",
                      needs[access].wanted, role_names[role]);
    return 0;
}

void show_read_token(const struct request *request, json_t *job)
{
    int64_t created_at = 0;
    (void)parse_timestamp(json_text_member(job, "created_at"), &created_at);
    auto_free char *token =
        keys_make_read_token(&request->caller, json_text_member(job, "read_token"), created_at);
    (void)json_object_set_new(job, "read_token", json_string(token));
}

/* Origins */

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
    if (origin_is_a_port(origin))
        return false;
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

int origins_refuse_ports(const struct request *request, struct error *err)
{
    const char *origin = request_header(request, "Origin");
    if (!origin || !origin_is_a_port(origin))
        return 0;
    return refuse(err, ERROR_FORBIDDEN, "A page from a session's port may never call this service");
}

int origins_guard_keyless(const struct request *request, struct error *err)
{
    const char *host = request_header(request, "Host");
    bool is_own_name = request->host.kind == HOST_E2B && sandbox_domain_is_local();
    if (host && !is_own_name && !authority_is_local(host, config.listen))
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
    /* Every method is allowed, so that a page can read the 405 for a wrong one. */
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
