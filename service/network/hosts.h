/* Host names, and the patterns that allow them, in one canonical form.
 *
 * A canonical name is lower-case ASCII with no final dot, and an internationalised name is in its
 * xn-- form. A canonical pattern is `NAME`, `*.NAME` or `*`, with an optional `:PORT`. One without
 * a port stands for ports 80 and 443. `*.NAME` matches every name below NAME, but not NAME itself.
 * Functions that do not parse take canonical text only. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/strings.h"

enum { HOST_NAME_SIZE = 254, HTTP_PORT = 80, HTTPS_PORT = 443 };

/* Returns false for what is not a host name, which includes an address in any notation. */
bool host_name_parse(struct bytes text, char ret[HOST_NAME_SIZE]);

/* Parses HOST or HOST:PORT, as in a URL or a Host header. HOST may be an IPv4 address, or an IPv6
 * address in brackets, which it keeps. The port is 0 if there is none. */
bool host_and_port_parse(struct bytes text, char ret_host[HOST_NAME_SIZE], int *ret_port);

/* Sandboxes reach hosts only by name, but the URL of a callback may hold an address. */
enum host_forms { HOST_NAMES, HOST_NAMES_AND_ADDRESSES };

/* Adds the canonical form of `text`, unless the list has it. `field` names it in the refusal. */
int host_patterns_add(struct strings *patterns, const char *text, enum host_forms forms,
                      const char *field, struct error *err);

enum { ANY_PORT = 0 };
/* `port` may be ANY_PORT. */
bool host_patterns_allow(const struct strings *patterns, const char *host, int port);
/* Whether `patterns` allow everything that `pattern` does. */
bool host_patterns_cover(const struct strings *patterns, const char *pattern);
/* Adds patterns for exactly what both lists allow. */
void host_patterns_intersect(const struct strings *left, const struct strings *right,
                             struct strings *out);
/* Writes the distinct ports of the patterns, up to `max` of them, and returns how many there are.
 */
size_t host_patterns_ports(const struct strings *patterns, int *ports, size_t max);
