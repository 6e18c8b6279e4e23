#include "network/hosts.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <idn2.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/cleanup.h"

enum { LABEL_MAX = 63, TYPED_NAME_MAX = 1024 };

#define DIGITS "0123456789"

static bool is_ascii(struct bytes text)
{
    for (size_t i = 0; i < text.size; i++)
        if (!isascii(text.data[i]))
            return false;
    return true;
}

/* Resolvers take 2130706433, 127.1 and 0x7f.1 for addresses. All of them end in a number. */
static bool is_number(const char *label)
{
    if (!strncmp(label, "0x", 2))
        return !label[2 + strspn(label + 2, DIGITS "abcdef")];
    return !label[strspn(label, DIGITS)];
}

static bool has_valid_labels(const char *name)
{
    for (const char *label = name;; label++) {
        size_t size = strspn(label, "abcdefghijklmnopqrstuvwxyz-_" DIGITS);
        if (!size || size > LABEL_MAX)
            return false;
        if (label[size] != '.')
            return !label[size] && !is_number(label);
        label += size;
    }
}

bool host_name_parse(struct bytes text, char ret[HOST_NAME_SIZE])
{
    if (!text.size || text.size > TYPED_NAME_MAX || memchr(text.data, '\0', text.size))
        return false;
    auto_free char *typed = xmemdup(text.data, text.size);
    auto_free char *name = NULL;
    if (is_ascii(text))
        name = TAKE(typed);
    else if (idn2_to_ascii_8z(typed, &name, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL) != IDN2_OK)
        return false;

    size_t size = strlen(name);
    if (size && name[size - 1] == '.')
        name[--size] = '\0';
    for (size_t i = 0; i < size; i++)
        name[i] = (char)tolower((unsigned char)name[i]);
    if (size >= HOST_NAME_SIZE || !has_valid_labels(name))
        return false;
    memcpy(ret, name, size + 1);
    return true;
}

static bool address_literal_parse(struct bytes text, char ret[HOST_NAME_SIZE])
{
    if (memchr(text.data, '\0', text.size))
        return false;
    bool is_v6 = bytes_start_with(text, "[") && bytes_end_with(text, "]");
    int family = is_v6 ? AF_INET6 : AF_INET;
    auto_free char *bare = xmemdup(text.data + is_v6, text.size - (is_v6 ? 2 : 0));
    struct in6_addr address;
    char canonical[INET6_ADDRSTRLEN];
    if (inet_pton(family, bare, &address) != 1 ||
        !inet_ntop(family, &address, canonical, sizeof canonical))
        return false;
    (void)snprintf(ret, HOST_NAME_SIZE, is_v6 ? "[%s]" : "%s", canonical);
    return true;
}

/* Takes ":PORT" off the end of `text`. Returns the port, 0 if there is none, or -1 for a bad one.
 */
static int take_port(struct bytes *text)
{
    const char *colon = memrchr(text->data, ':', text->size), *end = text->data + text->size;
    if (!colon || bytes_end_with(*text, "]"))
        return 0;
    int port = 0;
    for (const char *digit = colon + 1; digit < end; digit++)
        if (!isdigit((unsigned char)*digit) || (port = port * 10 + *digit - '0') > UINT16_MAX)
            return -1;
    text->size = (size_t)(colon - text->data);
    return port ? port : -1;
}

bool host_and_port_parse(struct bytes text, char ret_host[HOST_NAME_SIZE], int *ret_port)
{
    int port = take_port(&text);
    if (port < 0 || (!host_name_parse(text, ret_host) && !address_literal_parse(text, ret_host)))
        return false;
    *ret_port = port;
    return true;
}

/* A canonical pattern in its two parts. `hosts` is borrowed. */
struct pattern {
    struct bytes hosts;
    int port;
};

static struct pattern split(const char *text)
{
    struct pattern pattern = {bytes_of(text)};
    pattern.port = take_port(&pattern.hosts);
    return pattern;
}

static void add_once(struct strings *patterns, struct pattern pattern)
{
    auto_free char *text = xformat(pattern.port ? "%.*s:%d" : "%.*s", (int)pattern.hosts.size,
                                   pattern.hosts.data, pattern.port);
    if (!strings_contain(patterns, text))
        strings_add_owned(patterns, TAKE(text));
}

int host_patterns_add(struct strings *patterns, const char *text, enum host_forms forms,
                      const char *field, struct error *err)
{
    struct bytes hosts = bytes_trim(bytes_of(text));
    if (bytes_contain(hosts, "/"))
        return refuse_field(err, field,
                            "expected a host with no scheme or path, such as api.example.com, got "
                            "\"%.300s\"",
                            text);
    int port = take_port(&hosts);
    if (port < 0)
        return refuse_field(err, field, "the port of \"%.300s\" must be from 1 to 65535", text);

    char canonical[HOST_NAME_SIZE + 2] = "*.";
    if (bytes_equal(hosts, bytes_of("*"))) {
        canonical[1] = '\0';
    } else if (address_literal_parse(hosts, canonical)) {
        if (forms == HOST_NAMES)
            return refuse_field(err, field,
                                "\"%s\" is an address, and programs reach hosts only by name; the "
                                "service's --resolve NAME=ADDRESS gives it one",
                                canonical);
    } else {
        size_t wildcard = bytes_start_with(hosts, "*.") ? 2 : 0;
        if (!host_name_parse(bytes_after(hosts, wildcard), canonical + wildcard))
            return refuse_field(err, field,
                                "expected api.example.com, *.example.com or *, with an optional "
                                ":PORT, got \"%.300s\"",
                                text);
    }
    add_once(patterns, (struct pattern){bytes_of(canonical), port});
    return 0;
}

/* `inner` is a host, or the hosts of another pattern. */
static bool hosts_cover(struct bytes outer, struct bytes inner)
{
    if (*outer.data != '*')
        return bytes_equal(outer, inner);
    struct bytes suffix = bytes_after(outer, 1);
    return inner.size > suffix.size &&
           bytes_equal(bytes_after(inner, inner.size - suffix.size), suffix);
}

static bool has_port(struct pattern pattern, int port)
{
    return pattern.port ? pattern.port == port : port == HTTP_PORT || port == HTTPS_PORT;
}

static bool any_covers(const struct strings *patterns, struct bytes hosts, int port)
{
    for (size_t i = 0; i < patterns->count; i++) {
        struct pattern pattern = split(patterns->items[i]);
        if (hosts_cover(pattern.hosts, hosts) && (port == ANY_PORT || has_port(pattern, port)))
            return true;
    }
    return false;
}

bool host_patterns_allow(const struct strings *patterns, const char *host, int port)
{
    return any_covers(patterns, bytes_of(host), port);
}

bool host_patterns_cover(const struct strings *patterns, const char *pattern)
{
    struct pattern inner = split(pattern);
    if (inner.port)
        return any_covers(patterns, inner.hosts, inner.port);
    return any_covers(patterns, inner.hosts, HTTP_PORT) &&
           any_covers(patterns, inner.hosts, HTTPS_PORT);
}

static void add_overlap(struct pattern left, struct pattern right, struct strings *out)
{
    int port = left.port ? left.port : right.port;
    if (port && !(has_port(left, port) && has_port(right, port)))
        return;
    if (hosts_cover(left.hosts, right.hosts))
        add_once(out, (struct pattern){right.hosts, port});
    else if (hosts_cover(right.hosts, left.hosts))
        add_once(out, (struct pattern){left.hosts, port});
}

void host_patterns_intersect(const struct strings *left, const struct strings *right,
                             struct strings *out)
{
    for (size_t i = 0; i < left->count; i++)
        for (size_t j = 0; j < right->count; j++)
            add_overlap(split(left->items[i]), split(right->items[j]), out);
}

size_t host_patterns_ports(const struct strings *patterns, int *ports, size_t max)
{
    unsigned char seen[(UINT16_MAX + 1) / 8] = {0};
    size_t count = 0;
    for (size_t i = 0; i < patterns->count; i++) {
        int own = split(patterns->items[i]).port;
        const uint16_t both[] = {own > 0 ? own : HTTP_PORT, own > 0 ? own : HTTPS_PORT};
        for (size_t j = 0; j < COUNT_OF(both); j++) {
            if (seen[both[j] / 8] & 1 << both[j] % 8)
                continue;
            seen[both[j] / 8] |= 1 << both[j] % 8;
            if (count < max)
                ports[count] = both[j];
            count++;
        }
    }
    return count;
}
