/* Classifies paths, addresses and names of variables, as PLACE_ traits. */
#pragma once

#include "analysis/rules/scan.h"

/* Makes a path absolute, with no "." or ".." and with "~" for the sandbox's home. The result starts
 * with a hole if its directory is not known. */
const char *resolve_path(struct scan *scan, const char *path);
/* `path` must have been resolved. */
unsigned path_traits(struct scan *scan, const char *path);

/* Extracts the host from a URL, from USER@HOST:PATH or from the first item of a list. */
const char *address_host(struct scan *scan, const char *address);
bool is_loopback(const char *host);
unsigned address_traits(const char *address);

unsigned variable_traits(const char *name);
/* Whether the request may reach a host. One that is not wholly known counts if any host is allowed,
 * since the sandbox lets it be no other. */
bool is_allowed_host(const struct scan *scan, const char *host);
