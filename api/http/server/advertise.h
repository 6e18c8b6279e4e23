/* Where the other replicas reach this one. */
#pragma once

#include "api/http/server/address.h"

/* Gives SCHEME://HOST:PORT, as a string to free(): --advertise, or else the address that the server
 * is bound to. For a wildcard it takes the machine's one address, and fails if there are more. */
int advertised_url(const struct address *bound, char **ret, struct error *err);
