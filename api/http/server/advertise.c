#include "api/http/server/advertise.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "base/strings.h"
#include "network/urls.h"

static bool is_wildcard(const char *host)
{
    return !strcmp(host, "0.0.0.0") || !strcmp(host, "::");
}

static char *url_of(bool is_secure, const char *host, const char *port)
{
    const char *scheme = is_secure ? "https" : "http";
    return strchr(host, ':') ? xformat("%s://[%s]:%s", scheme, host, port)
                             : xformat("%s://%s:%s", scheme, host, port);
}

static int parse_flag(char **ret, struct error *err)
{
    auto_url struct url url = {0};
    struct authority authority;
    if (!strstr(config.advertise, "://") || strpbrk(config.advertise, "@#") ||
        !url_split(config.advertise, &url) || strncmp(url.origin, "http", strlen("http")) != 0 ||
        !url.port || strcmp(url.target, "/") != 0 ||
        !authority_parse(strstr(url.origin, "//") + 2, &authority))
        return refuse_field(
            err, "--advertise",
            "expected http://HOST:PORT or https://HOST:PORT, with no login or path");
    if (is_wildcard(authority.host))
        return refuse_field(err, "--advertise", "%s is no address that a replica can connect to",
                            authority.host);
    *ret = url_of(url.is_secure, authority.host, authority.port);
    return 0;
}

static void add_addresses(const struct ifaddrs *each, int family, struct strings *hosts)
{
    for (; each; each = each->ifa_next) {
        const struct sockaddr *address = each->ifa_addr;
        if (!address || address->sa_family != family ||
            (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) != IFF_RUNNING)
            continue;
        if (family == AF_INET ||
            !IN6_IS_ADDR_LINKLOCAL(&((const struct sockaddr_in6 *)address)->sin6_addr))
            strings_add(hosts, address_describe(address).host);
    }
}

/* A container or a pod has one address. With more, a guess could send keys to the wrong network. */
static int find_only_address(int family, struct authority *own, struct error *err)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) < 0)
        return fail(err, errno, "cannot list this machine's addresses: %m; give --advertise");
    auto_strings struct strings hosts = {0};
    add_addresses(interfaces, AF_INET, &hosts);
    if (!hosts.count && family == AF_INET6)
        add_addresses(interfaces, AF_INET6, &hosts);
    freeifaddrs(interfaces);
    if (hosts.count > 1)
        return refuse_field(err, "--advertise",
                            "is needed, since --listen is %s and this machine has several"
                            " addresses, such as %s and %s",
                            config.listen, hosts.items[0], hosts.items[1]);
    (void)snprintf(own->host, sizeof own->host, "%s", hosts.count ? hosts.items[0] : "127.0.0.1");
    return 0;
}

int advertised_url(const struct address *bound, char **ret, struct error *err)
{
    if (config.advertise)
        return parse_flag(ret, err);
    struct authority own = address_describe((const struct sockaddr *)&bound->socket);
    int r = is_wildcard(own.host) ? find_only_address(bound->socket.ss_family, &own, err) : 0;
    if (r >= 0)
        *ret = url_of(config.tls_cert, own.host, own.port);
    return r;
}
