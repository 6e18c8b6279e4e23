/* Who may call a route. */
#pragma once

#include "api/http/route.h"

/* Fills `request->caller` from the request's API key, in any of its three forms, and checks the
 * key's role against ACCESS_KEY, ACCESS_METRICS or ACCESS_ADMIN. */
int authenticate_key(struct request *request, enum access access, struct error *err);

/* Puts the caller's own `read_token` into a job as it is shown. Call it once on every job that an
 * answer holds: until then the member is the job's secret, which not every key may see. */
void show_read_token(const struct request *request, json_t *job);

/* The key in an Authorization header's value, as a string to free(); NULL if it has none. Pure. */
char *key_of_authorization(const char *value);
