#include "api/http/server/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

bool authority_parse(const char *text, struct authority *ret)
{
    bool bracketed = *text == '[';
    const char *host = text + bracketed;
    size_t size = strcspn(host, bracketed ? "]" : ":");
    if (!size || size >= HOST_SIZE || (bracketed && !host[size]))
        return false;
    const char *rest = host + size + bracketed;
    int64_t port = 0;
    if (*rest && (*rest != ':' || !parse_integer(rest + 1, &port) || port < 0 || port > UINT16_MAX))
        return false;
    *ret = (struct authority){0};
    memcpy(ret->host, host, size);
    if (*rest)
        (void)snprintf(ret->port, sizeof ret->port, "%d", (int)port);
    return true;
}

static bool is_loopback_v4(const struct in_addr *address)
{
    return ntohl(address->s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

bool authority_is_local(const char *text, const char *listen)
{
    struct authority asked, own;
    struct in_addr v4;
    struct in6_addr v6;
    if (!authority_parse(text, &asked))
        return false;
    if (inet_pton(AF_INET, asked.host, &v4) == 1)
        return is_loopback_v4(&v4);
    if (inet_pton(AF_INET6, asked.host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6);
    return !strcasecmp(asked.host, "localhost") ||
           (authority_parse(listen, &own) && !strcasecmp(asked.host, own.host));
}

int address_resolve(const char *listen, struct address *ret, struct error *err)
{
    struct authority wanted;
    if (!authority_parse(listen, &wanted) || !*wanted.port)
        return refuse_field(err, "--listen",
                            "expected HOST:PORT, such as 127.0.0.1:8787 or [::1]:8787, got \"%s\"",
                            listen);
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    int code = getaddrinfo(wanted.host, wanted.port, &hints, &found);
    if (code)
        return refuse_field(err, "--listen", "cannot resolve %s: %s", wanted.host,
                            gai_strerror(code));

    /* If a name has both kinds of address, IPv4 is chosen, because every client tries it. */
    const struct addrinfo *chosen = found;
    while (chosen->ai_family != AF_INET && chosen->ai_next)
        chosen = chosen->ai_next;
    *ret = (struct address){.size = chosen->ai_addrlen};
    memcpy(&ret->socket, chosen->ai_addr, chosen->ai_addrlen);
    freeaddrinfo(found);
    return 0;
}

bool address_is_loopback(const struct address *address)
{
    if (address->socket.ss_family == AF_INET)
        return is_loopback_v4(&((const struct sockaddr_in *)&address->socket)->sin_addr);
    return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)&address->socket)->sin6_addr);
}

int address_listen(struct address *address, struct error *err)
{
    static const int off = 0, on = 1;
    struct sockaddr *name = (struct sockaddr *)&address->socket;
    auto_close int fd = socket(name->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd >= 0) {
        (void)setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
        if (name->sa_family == AF_INET6) /* This makes [::] take IPv4 clients too. */
            (void)setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    }
    if (fd < 0 || bind(fd, name, address->size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, name, &address->size) < 0) {
        int errnum = errno;
        auto_free char *text = address_text(address);
        return fail(err, errnum, "cannot listen on %s: %m; --listen names another address", text);
    }
    return take_fd(&fd);
}

struct authority address_describe(const struct sockaddr *address)
{
    struct authority described = {0};
    socklen_t size =
        address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    (void)getnameinfo(address, size, described.host, HOST_SIZE, described.port, PORT_SIZE,
                      NI_NUMERICHOST | NI_NUMERICSERV);
    return described;
}

char *address_text(const struct address *address)
{
    struct authority parts = address_describe((const struct sockaddr *)&address->socket);
    return xformat(address->socket.ss_family == AF_INET6 ? "[%s]:%s" : "%s:%s", parts.host,
                   parts.port);
}
