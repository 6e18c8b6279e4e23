/* Which web pages may call the service: CORS, and the guard of a service that has no key. */
#pragma once

#include "api/http/request.h"

/* At start: checks each --cors-origin. */
int origins_check_config(struct error *err);

/* ERROR_FORBIDDEN if the request has an Origin that is neither the service's own nor allowed. */
int origins_check(const struct request *request, struct error *err);

/* Until a key exists, being on this machine is the only credential. Any web page can make a browser
 * here send a request, which its Origin gives away, or its Host if it rebinds a name to loopback.
 */
int origins_guard_keyless(const struct request *request, struct error *err);

/* Lets an allowed origin read the answer, and answers its preflight. */
void origins_add_headers(struct request *request);
