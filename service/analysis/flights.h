/* Equal requests in flight share one piece of work: the first leads, and the others wait for it. */
#pragma once

#include <jansson.h>

struct flight;

/* Returns a flight that the caller must lead and then land. Or, if one with this key is under way,
 * waits for it and returns NULL, with a copy of its result, which may be NULL, in `ret_shared`. */
struct flight *flight_join(const char *key, json_t **ret_shared);
void flight_land(struct flight *flight, const json_t *result);
