/* What a run or a session may reach. Three parties decide that, and each can only narrow it: the
 * service's --allow-host, the key's --allow-host, and the request's `network`. The first two
 * together are the owner's ceiling. */
#pragma once

#include <jansson.h>

#include "network/hosts.h"

enum { NETWORK_MAX_PATTERNS = 256 };

enum network_ask {
    NETWORK_LISTED, /* It asks for the hosts in `allow`, which are none by default. */
    NETWORK_ALL,    /* It asks for all that the ceiling allows. */
    NETWORK_OFF,    /* It declines even packages. */
};

struct network_access {
    enum network_ask ask;
    struct strings allow;   /* Canonical patterns. */
    struct strings secrets; /* These name secrets of the owner, whose hosts are granted too. */
    bool packages;
};

/* Checks and takes up the service's --allow-host. Call it before any thread starts. */
int network_ceiling_load(struct error *err);
/* Returns the service's canonical patterns. */
const struct strings *network_service_ceiling(void);
/* Adds the patterns that an owner may ask for now. A revoked key may ask for none. */
void network_ceiling_of(const char *owner, struct strings *out);

/* Turns what was asked for into what is granted: it checks or fills `allow`, and sets `packages`. A
 * pattern past the owner's ceiling is ERROR_FORBIDDEN, with a message that names it and the flag.
 */
int network_access_grant(struct network_access *access, const char *owner, struct error *err);

/* Whether anything at all can be reached. */
bool network_access_is_open(const struct network_access *access);
/* `to` is overwritten. */
void network_access_copy(const struct network_access *from, struct network_access *to);
void network_access_free(struct network_access *access);
#define auto_network_access __attribute__((cleanup(network_access_free)))

/* Returns {"allow", "packages"}. */
json_t *json_of_network_access(const struct network_access *access);
/* Appends the patterns with commas between them, or the first few and how many more there are. */
void add_pattern_list(struct buffer *out, const struct strings *patterns);
