/* A visit is one request to a server in a session. A route finds the session and the port from the
 * host name, and the rest is the same for all. */
#pragma once

#include "api/http/routing/hosts.h"
#include "api/http/server/relay.h"
#include "sessions/sessions.h"

struct visited_port {
    struct session *session;
    int port;
    int64_t key_serial; /* The visit ends when this key does. */
    const char *host;   /* The server is told this Host, or the visitor's own if it is NULL. */
};

/* This is for a route's `begin`, and takes over the session's handle. */
int visit_begin(struct request *request, const struct visited_port *visited, struct error *err);
int visit_answer(struct request *request, struct error *err);

#define PORT_ROUTE(find, locator)                                                           \
    {                                                                                       \
        "*", "(port)", ACCESS_CUSTOM, visit_answer, .begin = (find), .receive = relay_send, \
                                                    .locate = (locator)                     \
    }
