/* What is changed in the headers that pass between a visitor and a server in a session. */
#pragma once

#include "base/strings.h"

/* The two names of one port. */
struct port_names {
    const char *scheme, *host; /* The visitor reaches it by these. */
    const char *inner_host;    /* The server is told this Host. It may be the same. */
    int port;
};

/* Takes out Cordon's credentials, and puts in the names that the server expects. */
void port_headers_inward(struct strings *headers, const struct port_names *names, const char *peer);
/* Takes out what would reach beyond the port's origin, and puts the visitor's names back. */
void port_headers_outward(struct strings *headers, const struct port_names *names);
/* For an answer that is served from the API's own origin: no browser may run it or keep it. */
void port_headers_disarm(struct strings *headers);
