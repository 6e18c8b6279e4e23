/* E2B's network options, as what a request asks for in `network`. */
#pragma once

#include "network/access.h"
#include "schema/fields.h"

/* `top` has `allow_internet_access`, and `rules` has the lists `allowOut` and `denyOut`. The result
 * has yet to be granted. */
int e2b_read_network(struct fields top, struct fields rules, struct network_access *ret,
                     struct error *err);
/* Sets the members of a sandbox's description that tell what it may reach. */
void e2b_describe_network(const struct network_access *access, json_t *sandbox);
