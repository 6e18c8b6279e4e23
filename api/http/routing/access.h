/* Who may call a route: API keys, read tokens, and the origins of web pages. */
#pragma once

#include "api/http/routing/route.h"

/* Fills `request->caller` from the request's API key, in any of its three forms, and checks the
 * key's role against ACCESS_KEY, ACCESS_METRICS or ACCESS_ADMIN. */
int authenticate_key(struct request *request, enum access access, struct error *err);
/* Does the same with a key that came in another protocol's own form, unless `given` is NULL. */
int authenticate_given_key(struct request *request, const char *given, enum access access,
                           struct error *err);

/* Counts the request against its caller's rate, unless this replica or another already has. */
int count_against_rate(struct request *request, struct error *err);

/* Returns "USER:PASSWORD" from a Basic Authorization header as a string to free(), or NULL. */
char *basic_credentials(const struct request *request);

/* Puts the caller's own `read_token` into a job as it is shown. Call it once on every job that an
 * answer holds: until then the member is the job's secret, which not every key may see. */
void show_read_token(const struct request *request, json_t *job);

/* Checks each --cors-origin when the service starts. */
int origins_check_config(struct error *err);
/* Refuses a request whose Origin is neither the service's own nor an allowed one. */
int origins_check(const struct request *request, struct error *err);
/* Refuses a page from a session's port, whatever its key and whatever --cors-origin says. */
int origins_refuse_ports(const struct request *request, struct error *err);
/* Until a key exists, being on this machine is the only credential, and any web page can make a
 * browser here send a request. This refuses such a request by its Origin, or by its Host if the
 * page has rebound its own name to loopback. */
int origins_guard_keyless(const struct request *request, struct error *err);
/* Adds the CORS headers that let an allowed origin read the answer, or pass its preflight. */
void origins_add_headers(struct request *request);
