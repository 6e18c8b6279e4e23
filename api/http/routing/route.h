/* A file that serves a resource ends with its table of routes, and needs no mention elsewhere:
 *
 *     static const struct route routes[] = {
 *         {"GET", "/things", ACCESS_KEY, list_things, PARAMETERS("limit", "cursor")},
 *         {"PUT", "/things/{id}/files/{path...}", ACCESS_ADMIN, finish_upload,
 *          .begin = open_upload, .receive = write_piece},
 *     };
 *     ROUTES(routes, native_protocol);
 *
 * A request passes these steps, all on its connection's own thread, so any of them may block:
 *
 *     Host and Origin, route, query → access → locate → begin → receive, for each piece → handle
 *
 * A request for a session's port goes from its Host straight to `begin`: see hosts.h.
 *
 * The first to fail ends it: the rest of the body is discarded, and the protocol renders the
 * error. What the steps share, they attach with request_attach(). request.h reads a request, body.h
 * its body, and respond.h answers it. */
#pragma once

#include "api/http/server/body.h"
#include "api/http/server/request.h"
#include "api/http/server/respond.h"
#include "base/cleanup.h"

/* The strictest is zero, so that a route which forgets its access is closed. */
enum access {
    ACCESS_ADMIN,
    ACCESS_METRICS, /* It takes a metrics or an admin key. */
    ACCESS_KEY,     /* It takes a user or an admin key. */
    ACCESS_CUSTOM,  /* The route's `authenticate` decides. */
    ACCESS_PUBLIC,  /* Anyone may call, even while the service starts or stops. */
};

/* Returns a negative errno, having filled `err`, to refuse the request. */
typedef int request_step(struct request *request, struct error *err);

struct peer;
/* Returns 1 with the replica on which the request's job or session is live, and 0 for this one. */
typedef int request_locator(struct request *request, struct peer *ret, struct error *err);

/* The fields are in the order in which a table's row gives them. */
struct route {          /* NOLINT(clang-analyzer-optin.performance.Padding) */
    const char *method; /* GET serves HEAD too. OPTIONS is answered for every route. */
    /* "{name}" matches one segment, and a last "{name...}" all that is left. Neither matches
     * empty text. Where several patterns match, the one with the most fixed text wins. */
    const char *pattern;
    enum access access;
    /* Runs after the whole body has arrived, and calls one of the respond_*() functions. The body
     * is freed when it returns. */
    request_step *handle;
    /* The query parameters that it takes, for a strict protocol. A last "*" matches anything. */
    const char *const *parameters;

    /* With ACCESS_CUSTOM, this fills `request->caller`, itself or by authenticate_key(). */
    request_step *authenticate;
    /* If set, this runs before any of the body is read, and so can refuse it unsent. */
    request_step *begin;
    /* If set, this takes the body piece by piece, and must bound its size itself. Without it
     * the body is collected in `request->body`, up to BODY_MAX_BYTES. */
    int (*receive)(struct request *request, struct bytes piece, struct error *err);
    bool takes_form; /* It decodes multipart/form-data, which every other route refuses. */
    bool takes_gzip; /* The same for Content-Encoding: gzip. */
    /* Its body is sent as a person types, so the client may be silent for an hour between pieces.
     */
    bool is_interactive;
    /* Its answer is a fixed file, so even a service without keys gives it to any origin. */
    bool is_static;

    /* With a shared store, this says which replica takes the steps after access. Any step may fail
     * with -EREMOTE if it has changed nothing, and all are then taken again from access on. An
     * `authenticate` must check the caller before it does so. See replicas/forwarding.h. */
    request_locator *locate;
    bool is_tried_here_first; /* `locate` waits for a -EREMOTE, and can then read the body. */
    /* If the other replica fails, this one answers from the store. Doing it twice is harmless. */
    bool works_anywhere;
};

/* With this header, a balancer asks for another status where a refusal had no effect. */
#define RETRY_STATUS_HEADER "Cordon-Retry-Status"

#define PARAMETERS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct protocol {
    /* Unknown paths at or below this one, such as "/e2b", are this protocol's to refuse. */
    const char *prefix;
    /* Answers any refusal, the dispatcher's included, with respond_*(); http_status_of() gives the
     * usual status. Allow, Retry-After and WWW-Authenticate are already set. */
    void (*render_error)(struct request *request, const struct error *err);
    bool strict; /* A query parameter that the route does not list is a 400. */
};

/* Cordon's own API is strict, and shows errors as RFC 9457 problems. openapi.yaml describes it. */
extern const struct protocol native_protocol;

struct route_group {
    const struct protocol *protocol;
    const struct route *routes;
    size_t count;
    struct route_group *next;
};

void routes_register(struct route_group *group);

#define ROUTES(table, protocol)                                     \
    static struct route_group table##_group;                        \
    __attribute__((constructor)) static void register_##table(void) \
    {                                                               \
        routes_register(&table##_group);                            \
    }                                                               \
    static struct route_group table##_group = {&(protocol), table, COUNT_OF(table), NULL}
