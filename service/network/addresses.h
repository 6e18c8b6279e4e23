/* Decides which addresses an allowed name may lead to. A caller resolves a name once, here, and
 * then connects to exactly the addresses that it was given, so a second look-up cannot change them.
 */
#pragma once

#include <netinet/in.h>

#include "network/hosts.h"

/* An IPv4 address is held in its mapped form, ::ffff:a.b.c.d, so the two forms are one. */
struct address_range {
    struct in6_addr first;
    int bits;
};

struct fixed_address {
    char name[HOST_NAME_SIZE];
    struct in6_addr address;
};

struct address_policy {
    struct address_range *allowed;
    struct fixed_address *fixed;
    size_t allowed_count, fixed_count;
    int own_port; /* The service listens here, so no address of this host may be reached on it. */
};

/* Takes the values of --allow-address and --resolve. */
int address_policy_parse(const struct strings *allowed, const struct strings *resolves,
                         int own_port, struct address_policy *ret, struct error *err);
void address_policy_free(struct address_policy *policy);
#define auto_address_policy __attribute__((cleanup(address_policy_free)))

/* Reads an IPv4 address, or an IPv6 address with or without brackets. */
bool ip_parse(const char *text, struct in6_addr *ret);
void ip_format(const struct in6_addr *address, char out[INET6_ADDRSTRLEN]);
/* Reads ADDRESS or ADDRESS/BITS. */
bool address_range_parse(const char *text, struct address_range *ret);
bool address_range_has(const struct address_range *range, const struct in6_addr *address);

/* Returns 0, -EACCES for an address that needs --allow-address, or -ELOOP for the service itself.
 */
int address_check(const struct address_policy *policy, const struct in6_addr *address, int port,
                  struct error *err);

enum { MAX_ADDRESSES = 8 };

struct addresses {
    struct in6_addr of[MAX_ADDRESSES];
    size_t count;
    bool are_fixed; /* They come from --resolve, or the host was itself an address. */
};

/* Looks up a canonical host, which can take seconds. Returns -ENOENT if it has no address. */
int addresses_look_up(const struct address_policy *policy, const char *host, struct addresses *ret,
                      struct error *err);
/* Drops those that fail address_check(), and fails as that does if none is left. */
int addresses_keep_allowed(const struct address_policy *policy, struct addresses *addresses,
                           int port, struct error *err);
