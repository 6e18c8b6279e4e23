#include "network/addresses.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

enum { V4_OFFSET = 12, V4_SIZE = 4 };

/* clang-format off */
#define V4(a, b, c, d, bits) {{.s6_addr = {[10] = 0xff, 0xff, a, b, c, d}}, 96 + (bits)}
#define V6(bits, ...) {{.s6_addr = {__VA_ARGS__}}, bits}

static const char loopback[] = "a loopback", private[] = "a private", link_local[] = "a link-local",
                  reserved[] = "a reserved";

/* The first row that has an address describes it. One with no description is public. */
static const struct {
    struct address_range range;
    const char *description;
} kinds[] = {
    {V4(0, 0, 0, 0, 8), loopback}, /* A connection to 0.0.0.0 reaches this host. */
    {V4(127, 0, 0, 0, 8), loopback},
    {V4(10, 0, 0, 0, 8), private},
    {V4(172, 16, 0, 0, 12), private},
    {V4(192, 168, 0, 0, 16), private},
    {V4(168, 63, 129, 16, 32), private}, /* Azure serves each machine's settings here. */
    {V4(100, 64, 0, 0, 10), "a shared"},
    {V4(169, 254, 0, 0, 16), link_local},
    {V4(192, 0, 0, 0, 24), reserved},
    {V4(192, 0, 2, 0, 24), reserved},
    {V4(192, 88, 99, 0, 24), reserved},
    {V4(198, 18, 0, 0, 15), reserved},
    {V4(198, 51, 100, 0, 24), reserved},
    {V4(203, 0, 113, 0, 24), reserved},
    {V4(224, 0, 0, 0, 3), reserved},
    {V4(0, 0, 0, 0, 0), NULL},
    {V6(127, 0), loopback},
    {V6(7, 0xfc), private},
    {V6(10, 0xfe, 0x80), link_local},
    {V6(23, 0x20, 0x01), reserved}, /* This includes Teredo's tunnels. */
    {V6(32, 0x20, 0x01, 0x0d, 0xb8), reserved},
    {V6(20, 0x3f, 0xff), reserved},
    {V6(3, 0x20), NULL},
    {V6(0, 0), reserved},
};

/* A router turns these into the IPv4 address that they hold at `offset`. */
static const struct {
    struct address_range range;
    int offset;
} translated[] = {
    {V6(96, 0x00, 0x64, 0xff, 0x9b), 12}, /* NAT64 */
    {V6(16, 0x20, 0x02), 2},              /* 6to4 */
};
/* clang-format on */

static struct in6_addr from_v4(const void *bytes)
{
    struct in6_addr address = {.s6_addr = {[10] = 0xff, 0xff}};
    memcpy(address.s6_addr + V4_OFFSET, bytes, V4_SIZE);
    return address;
}

static bool from_socket_address(const struct sockaddr *address, struct in6_addr *ret)
{
    if (address && address->sa_family == AF_INET)
        *ret = from_v4(&((const struct sockaddr_in *)address)->sin_addr);
    else if (address && address->sa_family == AF_INET6)
        *ret = ((const struct sockaddr_in6 *)address)->sin6_addr;
    else
        return false;
    return true;
}

bool ip_parse(const char *text, struct in6_addr *ret)
{
    struct in_addr v4;
    if (inet_pton(AF_INET, text, &v4) == 1) {
        *ret = from_v4(&v4);
        return true;
    }
    bool bracketed = *text == '[' && bytes_end_with(bytes_of(text), "]");
    auto_free char *bare = xmemdup(text + bracketed, strlen(text) - (bracketed ? 2 : 0));
    return inet_pton(AF_INET6, bare, ret) == 1;
}

void ip_format(const struct in6_addr *address, char out[INET6_ADDRSTRLEN])
{
    bool is_v4 = IN6_IS_ADDR_V4MAPPED(address);
    (void)inet_ntop(is_v4 ? AF_INET : AF_INET6, address->s6_addr + (is_v4 ? V4_OFFSET : 0), out,
                    INET6_ADDRSTRLEN);
}

bool address_range_parse(const char *text, struct address_range *ret)
{
    const char *slash = strchrnul(text, '/');
    auto_free char *address = xmemdup(text, (size_t)(slash - text));
    int64_t width = strchr(address, ':') ? 128 : 32, bits = width;
    struct in6_addr first;
    if (!ip_parse(address, &first) || (*slash && !parse_integer(slash + 1, &bits)) || bits < 0 ||
        bits > width)
        return false;
    *ret = (struct address_range){first, (int)(128 - width + bits)};
    return true;
}

bool address_range_has(const struct address_range *range, const struct in6_addr *address)
{
    int whole = range->bits / 8, rest = range->bits % 8;
    if (memcmp(range->first.s6_addr, address->s6_addr, (size_t)whole) != 0)
        return false;
    return !rest || !((range->first.s6_addr[whole] ^ address->s6_addr[whole]) >> (8 - rest));
}

static char *trimmed(const char *text, size_t size)
{
    struct bytes kept = bytes_trim((struct bytes){text, size});
    return xmemdup(kept.data, kept.size);
}

static bool fixed_address_parse(const char *text, struct fixed_address *ret)
{
    const char *equals = strchr(text, '=');
    if (!equals)
        return false;
    auto_free char *address = trimmed(equals + 1, strlen(equals + 1));
    return host_name_parse(bytes_trim((struct bytes){text, (size_t)(equals - text)}), ret->name) &&
           ip_parse(address, &ret->address);
}

int address_policy_parse(const struct strings *allowed, const struct strings *resolves,
                         int own_port, struct address_policy *ret, struct error *err)
{
    auto_address_policy struct address_policy policy = {
        .allowed = xcalloc(allowed->count, sizeof *policy.allowed),
        .fixed = xcalloc(resolves->count, sizeof *policy.fixed),
        .allowed_count = allowed->count,
        .fixed_count = resolves->count,
        .own_port = own_port,
    };
    for (size_t i = 0; i < allowed->count; i++) {
        auto_free char *text = trimmed(allowed->items[i], strlen(allowed->items[i]));
        if (!address_range_parse(text, &policy.allowed[i]))
            return refuse_field(err, "--allow-address",
                                "expected an address or a range, such as 10.1.0.0/16, got \"%s\"",
                                text);
    }
    for (size_t i = 0; i < resolves->count; i++)
        if (!fixed_address_parse(resolves->items[i], &policy.fixed[i]))
            return refuse_field(err, "--resolve",
                                "expected NAME=ADDRESS, such as db.internal=10.1.2.3, got \"%s\"",
                                resolves->items[i]);
    *ret = policy;
    policy = (struct address_policy){0};
    return 0;
}

void address_policy_free(struct address_policy *policy)
{
    free(policy->allowed);
    free(policy->fixed);
    *policy = (struct address_policy){0};
}

static struct in6_addr final_destination(const struct in6_addr *address)
{
    for (size_t i = 0; i < COUNT_OF(translated); i++)
        if (address_range_has(&translated[i].range, address))
            return from_v4(address->s6_addr + translated[i].offset);
    return *address;
}

static const char *describe(const struct in6_addr *address)
{
    size_t row = 0;
    while (!address_range_has(&kinds[row].range, address))
        row++;
    return kinds[row].description;
}

static bool range_of_interface(const struct ifaddrs *interface, struct address_range *ret)
{
    ret->bits = 128;
    if (!from_socket_address(interface->ifa_addr, &ret->first))
        return false;
    /* An IPv4 address on the loopback interface makes its whole network local. */
    const struct sockaddr_in *mask = (const struct sockaddr_in *)interface->ifa_netmask;
    if (interface->ifa_flags & IFF_LOOPBACK && mask && mask->sin_family == AF_INET)
        ret->bits = 8 * V4_OFFSET + __builtin_popcount(mask->sin_addr.s_addr);
    return true;
}

/* Returns 1, 0 or a negative errno. It asks each time, since interfaces come and go. */
static int is_on_an_interface(const struct in6_addr *address, const struct in6_addr *destination)
{
    struct ifaddrs *interfaces = NULL;
    if (getifaddrs(&interfaces) < 0)
        return -errno;
    bool found = false;
    struct address_range own;
    for (const struct ifaddrs *each = interfaces; each && !found; each = each->ifa_next)
        found = range_of_interface(each, &own) &&
                (address_range_has(&own, address) || address_range_has(&own, destination));
    freeifaddrs(interfaces);
    return found;
}

static bool is_allowed(const struct address_policy *policy, const struct in6_addr *address)
{
    for (size_t i = 0; i < policy->allowed_count; i++) {
        const struct address_range *range = &policy->allowed[i];
        /* ::/0 holds the mapped addresses too, but whoever wrote it did not mean IPv4. */
        if (IN6_IS_ADDR_V4MAPPED(address) && range->bits < 8 * V4_OFFSET)
            continue;
        if (address_range_has(range, address))
            return true;
    }
    return false;
}

int address_check(const struct address_policy *policy, const struct in6_addr *address, int port,
                  struct error *err)
{
    struct in6_addr destination = final_destination(address);
    const char *kind = describe(&destination);
    int is_own = kind == loopback ? 1 : is_on_an_interface(address, &destination);
    if (is_own < 0)
        return fail(err, EIO, "cannot list this host's addresses: %s", strerror(-is_own));
    if (is_own && port == policy->own_port)
        return fail(err, ELOOP, "it leads to this service itself");
    if ((!kind && !is_own) || is_allowed(policy, address) || is_allowed(policy, &destination))
        return 0;
    char text[INET6_ADDRSTRLEN];
    ip_format(address, text);
    return fail(err, EACCES, "it leads to %s, which is %s address", text,
                kind ? kind : "this host's own");
}

static void add_address(struct addresses *addresses, const struct in6_addr *address)
{
    /* One family must not crowd out the other, which may be the only one that works. */
    size_t alike = 0;
    for (size_t i = 0; i < addresses->count; i++)
        alike += IN6_IS_ADDR_V4MAPPED(&addresses->of[i]) == IN6_IS_ADDR_V4MAPPED(address);
    if (alike < MAX_ADDRESSES / 2)
        addresses->of[addresses->count++] = *address;
}

int addresses_look_up(const struct address_policy *policy, const char *host, struct addresses *ret,
                      struct error *err)
{
    struct addresses addresses = {0};
    struct in6_addr address;
    if (ip_parse(host, &address))
        add_address(&addresses, &address);
    for (size_t i = 0; i < policy->fixed_count; i++)
        if (!strcmp(policy->fixed[i].name, host))
            add_address(&addresses, &policy->fixed[i].address);
    addresses.are_fixed = addresses.count > 0;

    if (!addresses.are_fixed) {
        struct addrinfo *found = NULL;
        int code = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
        if (code)
            return fail(err, ENOENT, "its name does not resolve: %s", gai_strerror(code));
        for (const struct addrinfo *each = found; each; each = each->ai_next)
            if (from_socket_address(each->ai_addr, &address))
                add_address(&addresses, &address);
        freeaddrinfo(found);
    }
    *ret = addresses;
    return 0;
}

int addresses_keep_allowed(const struct address_policy *policy, struct addresses *addresses,
                           int port, struct error *err)
{
    int r = fail(err, ENOENT, "its name has no address");
    size_t kept = 0;
    for (size_t i = 0; i < addresses->count; i++)
        if ((r = address_check(policy, &addresses->of[i], port, err)) >= 0)
            addresses->of[kept++] = addresses->of[i];
    addresses->count = kept;
    return kept ? 0 : r;
}
