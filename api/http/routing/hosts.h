/* The host names under the sandbox domain, which is --sandbox-domain or else localhost.
 *
 *     LABEL.DOMAIN      a port that was opened with POST /sessions/{id}/ports
 *     PORT-ID.DOMAIN    a port of an E2B sandbox; 49983 and 49999 are its own routes under /e2b
 *     api.DOMAIN        E2B's routes under /e2b, as is sandbox.DOMAIN; these two need the flag
 *
 * Every other name is the API's. No request for a port's name ever reaches a route of the API. */
#pragma once

#include "api/http/routing/route.h"

#define E2B_SANDBOX_HEADER "E2b-Sandbox-Id"

/* Reads --sandbox-domain. */
int hosts_configure(struct error *err);

/* Sets `request->host`, and moves the path under /e2b if the name says so. */
void hosts_read(struct request *request);
/* These take every method and path of a port's name. */
extern const struct route open_port_route, e2b_port_route;
extern const struct protocol port_protocol;

/* Whether it is that of a page from a session's port. */
bool origin_is_a_port(const char *origin);
/* Whether every name under the domain is this machine's loopback. */
bool sandbox_domain_is_local(void);

/* These three say how the client that sent the request reaches the sandbox domain. */
const char *sandbox_scheme(const struct request *request);
/* Returns DOMAIN or DOMAIN:PORT, to free(). */
char *sandbox_authority(const struct request *request);
/* Returns the URL of an open port, to free(). */
char *sandbox_url(const struct request *request, const char *label);
