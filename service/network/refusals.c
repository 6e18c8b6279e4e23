/* Other products' protocols replace a clause that names a field, so no fact shares a clause with
 * one. */
#include "network/refusals.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/config.h"
#include "sandbox/layout.h"
#include "sandbox/protocol.h"

void refusal_target(const struct refusal *refusal, char *out, size_t size)
{
    if (refusal->port)
        (void)snprintf(out, size, "%s:%d", refusal->host, refusal->port);
    else
        (void)snprintf(out, size, "%s", refusal->host);
}

struct refusal refusal_of_target(const char *target)
{
    struct refusal refusal = {strchr(target, ':') ? REFUSAL_BARE : REFUSAL_NAME};
    (void)snprintf(refusal.host, sizeof refusal.host, "%s", target);
    return refusal;
}

/* Returns the shortest pattern for a name and a port, to free(). With ANY_PORT, it chooses one of
 * the ports on which `patterns` allow the name. */
static char *pattern_for(const char *name, int port, const struct strings *patterns)
{
    if (port == ANY_PORT && !host_patterns_cover(patterns, name)) {
        int ports[UPLINK_MAX_PORTS];
        for (size_t i = host_patterns_ports(patterns, ports, COUNT_OF(ports)); i--;)
            if (host_patterns_allow(patterns, name, ports[i]))
                port = ports[i];
    }
    return port == ANY_PORT ? xstrdup(name) : xformat("%s:%d", name, port);
}

static void advise_on_host(struct buffer *hint, const char *name, int port, const char *owner)
{
    auto_strings struct strings ceiling = {0};
    network_ceiling_of(owner, &ceiling);
    const struct strings *service = network_service_ceiling();
    bool may_ask = host_patterns_allow(&ceiling, name, port);
    auto_free char *pattern = pattern_for(name, port, may_ask ? &ceiling : service);
    if (may_ask)
        buffer_format(hint,
                      "The run or the session must ask for this host, with \"network\": "
                      "{\"allow\": [\"%s\"]}.",
                      pattern);
    else
        buffer_format(hint,
                      "Trying again will not help until the operator allows this host, with "
                      "`cordon %s --allow-host %s`. The request must then ask for it in `network`.",
                      host_patterns_allow(service, name, port) ? "keys rotate NAME" : "serve",
                      pattern);
}

static void describe_access(struct buffer *hint, const struct network_access *access)
{
    if (access->allow.count) {
        buffer_add_text(hint, " The request asked for ");
        add_pattern_list(hint, &access->allow);
        buffer_add_text(hint, ".");
    }
    if (access->packages)
        buffer_add_text(hint, " pip and npm work, from their default index.");
    else if (config.allow_packages)
        buffer_add_text(hint, " \"network\": false also turns off pip and npm.");
    else
        buffer_add_text(hint, " pip and npm need the operator's --allow-packages; without it, "
                              "install packages with PUT /environments/{name}.");
}

char *refusal_hint(const struct refusal *refusal, const struct network_access *access,
                   const char *owner, int64_t network_mb)
{
    const char *host = refusal->host, *detail = refusal->detail;
    char name[HOST_NAME_SIZE];
    struct buffer hint = {0};
    switch (refusal->reason) {
    case REFUSAL_NAME:
    case REFUSAL_PORT:
        if (is_mirror_name(host) && config.allow_packages)
            return xstrdup(access->packages
                               ? "The package mirror speaks plain HTTP, on port 80."
                               : "\"network\": false turns off pip and npm, so leave it "
                                 "out, or use an environment that has the packages.");
        if (host_name_parse(bytes_of(host), name))
            advise_on_host(&hint, name, refusal->port, owner);
        else
            buffer_add_text(&hint, "This is not a host name that could be allowed.");
        describe_access(&hint, access);
        return buffer_take(&hint);
    case REFUSAL_BARE:
        buffer_add_text(&hint,
                        "Hosts are reached only by name, so use the name in place of the address. "
                        "Ask for it in `network`. Servers that the program "
                        "starts on localhost work.");
        describe_access(&hint, access);
        return buffer_take(&hint);
    case REFUSAL_MIRROR:
        return xformat("The package mirror did not serve a request: %s.", detail);
    case REFUSAL_UDP:
        return xstrdup("Only TCP reaches an allowed host, so UDP, QUIC and HTTP/3 do not work.");
    case REFUSAL_ADDRESS:
        return xformat("%s is allowed, but %s, and that needs the operator's --allow-address.",
                       host, detail);
    case REFUSAL_OWN_PORT:
        return xformat("%s cannot be reached: %s. No flag allows that.", host, detail);
    case REFUSAL_OTHER_HOST:
        return xformat("The connection to %s named another host, \"%s\", as its TLS server name or "
                       "Host header. Connect to that host by its own name. Ask for it in "
                       "`network`.",
                       host, detail);
    case REFUSAL_PROTOCOL:
        return xformat("What was sent to %s could not be checked: %s.", host, detail);
    case REFUSAL_UNREACHABLE:
        return xformat("%s is allowed, but the service could not reach it: %s.", host, detail);
    case REFUSAL_CERTIFICATE:
        return xformat("%s did not prove who it is, so no secret was sent: %s. The operator can "
                       "name other authorities with SSL_CERT_FILE.",
                       host, detail);
    case REFUSAL_SECRET:
        return xformat("The secret %s was replaced or deleted, which ends its connections. Connect "
                       "again; if it was deleted, PUT /secrets/%s comes first.",
                       detail, detail);
    case REFUSAL_REVOKED:
        return xstrdup("The API key was revoked or rotated, which ends its connections.");
    case REFUSAL_BYTES:
        return xformat("The job has sent and received %" PRId64 " MiB, which is all that it may. "
                       "Raise limits.network_mb, or fetch less.",
                       network_mb);
    default:
        return xformat("The connection was one too many: %s. Close connections, or reuse them "
                       "through a smaller pool.",
                       detail);
    }
}
