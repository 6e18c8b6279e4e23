/* Finds routes among those registered. A path is matched as it was sent, and decoded afterwards,
 * so that %2F never separates segments. */
#pragma once

#include "api/http/route.h"

struct route_match {
    const struct route *route;       /* NULL if none takes this method and path */
    const struct protocol *protocol; /* never NULL */
    bool path_is_known;
};

struct route_match router_find(const char *method, const char *path);

/* What the pattern's names match in a path that fits it; NULL if it has no names. */
int router_capture(const char *pattern, const char *path, json_t **ret, struct error *err);

/* Appends the path's methods, as an Allow header has them. */
void router_add_methods(struct buffer *out, const char *path);
/* The pattern that a path with no route is most like. */
const char *router_nearest(const char *path);

const struct route_group *router_groups(void);

bool path_is_under(const char *path, const char *prefix);

/* A JSON string of percent-encoded text; NULL if that holds NUL or is not UTF-8. */
json_t *percent_decode(struct bytes text);
