/* Single flight: of the equal requests in progress, the first does the work, and the others wait
 * for its result. */
#pragma once

#include <jansson.h>

struct single_flight;

/* If no work with this key is in progress, returns a handle: the caller must do the work, and then
 * call single_flight_finish(). Otherwise it waits for that work and returns NULL, with a copy of
 * the result, which may be NULL, in `ret_shared`. */
struct single_flight *single_flight_join(const char *key, json_t **ret_shared);
void single_flight_finish(struct single_flight *flight, const json_t *result);
