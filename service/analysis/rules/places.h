/* What paths, addresses and names of variables stand for, as PLACE_ traits. */
#pragma once

#include "analysis/rules/scan.h"

/* Absolute, with no "." or ".." part, and with "~" for anyone's home. It starts with a hole if
 * where it lies is not known. */
const char *resolve_path(struct scan *scan, const char *path);
/* Of a resolved path. */
unsigned path_traits(struct scan *scan, const char *path);

/* The host in a URL, in USER@HOST:PATH or at the head of a list. */
const char *address_host(struct scan *scan, const char *address);
bool is_loopback(const char *host);
unsigned address_traits(const char *address);

unsigned variable_traits(const char *name);
