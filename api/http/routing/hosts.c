#include "api/http/routing/hosts.h"

#include <ctype.h>
#include <stdio.h>

#include "api/http/server/address.h"
#include "api/http/server/server.h"
#include "base/alloc.h"
#include "base/text.h"
#include "sandbox/layout.h"

enum { E2B_ENVD_PORT = 49983, E2B_INTERPRETER_PORT = 49999 };

static struct authority domain = {"localhost"};
static const char *fixed_scheme;

/* Host names are compared in lower case, and without a final dot. */
static bool read_authority(const char *text, struct authority *ret)
{
    if (!authority_parse(text, ret))
        return false;
    size_t size = strlen(ret->host);
    ret->host[size - (ret->host[size - 1] == '.')] = '\0';
    for (char *letter = ret->host; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return true;
}

/* The flag */

static bool is_domain_name(const char *name)
{
    const char *last_dot = strrchr(name, '.');
    return *name != '.' && !strstr(name, "..") &&
           !name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-.")] &&
           isalpha((unsigned char)(last_dot ? last_dot[1] : *name));
}

int hosts_configure(struct error *err)
{
    static const char *const schemes[] = {"http", "https"};
    if (!config.sandbox_domain)
        return 0;
    auto_free char *copy = xstrdup(config.sandbox_domain);
    char *text = copy;
    if (bytes_end_with(bytes_of(text), "/"))
        text[strlen(text) - 1] = '\0';
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        size_t size = strlen(schemes[i]);
        if (!strncasecmp(text, schemes[i], size) && !strncmp(text + size, "://", strlen("://"))) {
            fixed_scheme = schemes[i];
            text += size + strlen("://");
        }
    }
    text += bytes_start_with(bytes_of(text), "*.") ? strlen("*.") : 0;
    if (!read_authority(text, &domain) || !is_domain_name(domain.host))
        return refuse_field(err, "--sandbox-domain",
                            "expected a domain name such as sandbox.example, perhaps with https:// "
                            "and a port, got \"%s\"",
                            config.sandbox_domain);
    return 0;
}

bool sandbox_domain_is_local(void)
{
    return !strcmp(domain.host, "localhost") || bytes_end_with(bytes_of(domain.host), ".localhost");
}

/* Reading a name */

static bool read_port(const char *text, int *ret)
{
    int64_t port = 0;
    if (!text || !parse_integer(text, &port) || port < 1 || port > UINT16_MAX)
        return false;
    *ret = (int)port;
    return true;
}

static bool is_e2bs_own(int port)
{
    return port == E2B_ENVD_PORT || port == E2B_INTERPRETER_PORT;
}

static bool starts_with_node(const char *label)
{
    return *id_prefix() && strlen(label) == strlen(id_prefix()) + LABEL_DIGITS &&
           !strncasecmp(label, id_prefix(), strlen(id_prefix()));
}

static struct named_host read_label(char *label)
{
    struct named_host host = {HOST_API};
    if (config.sandbox_domain && (!strcmp(label, "api") || !strcmp(label, "sandbox")))
        return (struct named_host){HOST_E2B};
    char *id = label + strspn(label, "0123456789");
    if (id > label && *id == '-' && is_label(id + 1) && !starts_with_node(label)) {
        *id++ = '\0';
        if (starts_with_node(id)) /* A node's name may have capitals. */
            memcpy(id, id_prefix(), strlen(id_prefix()));
        (void)read_port(label, &host.port);
        host.kind = is_e2bs_own(host.port) ? HOST_E2B : HOST_E2B_PORT;
        label = id;
    } else if (is_label(label)) {
        host.kind = HOST_OPEN_PORT;
    } else {
        return host;
    }
    (void)snprintf(host.label, sizeof host.label, "%s", label);
    return host;
}

static struct named_host read_host(const char *text)
{
    struct authority asked;
    if (!text || !read_authority(text, &asked) ||
        !bytes_end_with(bytes_of(asked.host), domain.host))
        return (struct named_host){HOST_API};
    size_t size = strlen(asked.host) - strlen(domain.host);
    if (size < 2 || asked.host[size - 1] != '.')
        return (struct named_host){HOST_API};
    asked.host[size - 1] = '\0';
    char *dot = strrchr(asked.host, '.');
    struct named_host host = read_label(dot ? dot + 1 : asked.host);
    /* A port's pages can set cookies for the names below its own, so nothing is served there. */
    if (dot && *host.label)
        return (struct named_host){HOST_OPEN_PORT};
    return dot ? (struct named_host){HOST_API} : host;
}

bool origin_is_a_port(const char *origin)
{
    const char *separator = strstr(origin, "://");
    return separator && host_is_a_port(read_host(separator + strlen("://")).kind);
}

void hosts_read(struct request *request)
{
    struct named_host *host = &request->host;
    *host = read_host(request_header(request, "Host"));
    const char *id = *host->label ? NULL : request_header(request, E2B_SANDBOX_HEADER);
    if (id && !host_is_a_port(host->kind) &&
        read_port(request_header(request, "E2b-Sandbox-Port"), &host->port) &&
        !is_e2bs_own(host->port)) {
        host->is_under_e2b = host->kind == HOST_API && path_is_within(request->path, "/e2b");
        host->is_from_headers = true;
        host->kind = HOST_E2B_PORT;
        (void)snprintf(host->label, sizeof host->label, "%s", id);
    }
    if (host->kind == HOST_E2B && !path_is_within(request->path, "/e2b"))
        request->path = request->moved_path = xformat("/e2b%s", request->path);
}

/* Writing a name */

/* Behind a proxy or a tunnel, only the request tells how clients reach the service. But a name
 * under localhost leads here only from this machine, so a proxy elsewhere tells nothing about that.
 */
static bool request_shows_the_way(const struct request *request, struct authority *ret_asked)
{
    const char *host = request_header(request, "Host");
    return host && authority_parse(host, ret_asked) &&
           (config.sandbox_domain || *request->host.label ||
            authority_is_local(host, config.listen));
}

const char *sandbox_scheme(const struct request *request)
{
    struct authority asked;
    const char *forwarded = request_header(request, "X-Forwarded-Proto");
    if (fixed_scheme)
        return fixed_scheme;
    bool is_proxied = forwarded && !strncasecmp(forwarded, "https", strlen("https"));
    return config.tls_cert || (is_proxied && request_shows_the_way(request, &asked)) ? "https"
                                                                                     : "http";
}

char *sandbox_authority(const struct request *request)
{
    struct authority way = domain;
    if (!*way.port && !fixed_scheme && !request_shows_the_way(request, &way))
        (void)snprintf(way.port, sizeof way.port, "%d", server_port());
    const char *usual = !strcmp(sandbox_scheme(request), "https") ? "443" : "80";
    if (!*way.port || !strcmp(way.port, usual))
        return xstrdup(domain.host);
    return xformat("%s:%s", domain.host, way.port);
}

char *sandbox_url(const struct request *request, const char *label)
{
    auto_free char *authority = sandbox_authority(request);
    return xformat("%s://%s.%s/", sandbox_scheme(request), label, authority);
}
