#include "api/http/ports/visits.h"

#include "api/http/ports/headers.h"
#include "base/alloc.h"
#include "keys/keys.h"
#include "network/hosts.h"
#include "sessions/locate.h"
#include "sessions/port_connections.h"
#include "sessions/ports.h"

struct visit {
    struct request *request;
    struct session *session;
    int64_t key_serial;
    int64_t closed_count; /* ports_closed_count() when its port was last seen open, or -1 */
    int server;
    struct port_names names;
    char *inner_host;
};

static void free_visit(void *state)
{
    struct visit *visit = state;
    relay_close(visit->request);
    if (visit->server >= 0)
        port_connection_close(visit->session, visit->server);
    session_release(visit->session);
    free(visit->inner_host);
    free(visit);
}

static int check_still_open(struct visit *visit, struct error *err)
{
    int64_t closed_count = ports_closed_count();
    if (visit->request->host.kind != HOST_OPEN_PORT || visit->closed_count == closed_count)
        return 0;
    visit->closed_count = closed_count;
    auto_session struct session *session = NULL;
    return ports_find(visit->request->host.label, &session, &(struct open_port){0}, err);
}

static int check_visit(void *context, bool has_traffic, struct error *err)
{
    struct visit *visit = context;
    if (!keys_find_serial(visit->key_serial, &(struct caller){0}))
        return refuse(err, ERROR_NOT_FOUND, "The key behind this address has been revoked.");
    if (keys_are_in_doubt())
        return refuse(err, ERROR_UNAVAILABLE, KEYS_IN_DOUBT ".");
    int r = check_still_open(visit, err);
    return r < 0 ? r : port_connection_check(visit->session, has_traffic, err);
}

/* An app may have a token of its own under these names, so only Cordon's are taken out. */
static bool has_our_credential(const char *parameter)
{
    const char *value = strchr(parameter, '=');
    if (!bytes_start_with(bytes_of(parameter), "token=") &&
        !bytes_start_with(bytes_of(parameter), "X-Auth-Token="))
        return false;
    auto_free char *spaced = xstrdup(value + 1);
    for (char *plus = spaced; (plus = strchr(plus, '+'));)
        *plus = ' ';
    json_auto_t *decoded = percent_decode(bytes_of(spaced));
    return keys_recognise(json_string_value(decoded));
}

/* E2B_SANDBOX_URL ends with /e2b, which is no part of the server's paths. */
static char *target_of(const struct request *request)
{
    const char *target = request_target(request);
    target += request->host.is_under_e2b ? strlen("/e2b") : 0;
    auto_free char *copy = xstrdup(target);
    char *query = copy;
    struct buffer out = {0};
    buffer_add_text(&out, request->host.is_under_e2b && *target != '/' ? "/" : "");
    buffer_add_text(&out, strsep(&query, "?"));
    for (const char *separator = "?", *parameter; (parameter = strsep(&query, "&"));) {
        if (has_our_credential(parameter))
            continue;
        buffer_format(&out, "%s%s", separator, parameter);
        separator = "&";
    }
    return buffer_take(&out);
}

int visit_begin(struct request *request, const struct visited_port *visited, struct error *err)
{
    const char *host = request_header(request, "Host");
    struct visit *visit = NEW(struct visit);
    *visit = (struct visit){request, visited->session, visited->key_serial, -1, -1};
    host = host ? host : "localhost";
    visit->inner_host = xstrdup(visited->host ? visited->host : host);
    visit->names =
        (struct port_names){sandbox_scheme(request), host, visit->inner_host, visited->port};
    request_attach(request, visit, free_visit);
    request_log_id(request, session_id(visit->session));

    auto_strings struct strings headers = {0};
    int r = relay_read_headers(request, &headers, err);
    if (r >= 0)
        r = visit->server = port_connection_open(visit->session, visited->port, err);
    if (r < 0)
        return r;
    port_headers_inward(&headers, &visit->names, request_client(request));
    auto_free char *target = target_of(request);
    return relay_open(request,
                      &(struct relay_options){visit->server, target, &headers,
                                              request->declared_size, check_visit, visit},
                      err);
}

int visit_answer(struct request *request, struct error *err)
{
    const struct visit *visit = request->state;
    struct strings *headers = NULL;
    int r = relay_await_answer(request, &headers, err);
    if (r < 0)
        return r;
    port_headers_outward(headers, &visit->names);
    if (request->host.is_from_headers)
        port_headers_disarm(headers);
    return relay_respond(request, relay_next_piece, err);
}

static int visit_open_port(struct request *request, struct error *err)
{
    struct session *session = NULL;
    struct open_port open;
    int r = ports_find(request->host.label, &session, &open, err);
    if (r < 0)
        return r;
    /* Development servers refuse any Host but their own machine's. Like a browser, this leaves out
     * the usual port, since servers compare Host with a parsed Origin. */
    auto_free char *local =
        open.port == HTTP_PORT ? xstrdup("localhost") : xformat("localhost:%d", open.port);
    return visit_begin(request,
                       &(struct visited_port){session, open.port, open.opener.key_serial,
                                              open.keeps_host ? NULL : local},
                       err);
}

static int locate_open_port(struct request *request, struct peer *ret, struct error *err)
{
    return sessions_locate_port(request->host.label, ret, err);
}

const struct route open_port_route = PORT_ROUTE(visit_open_port, locate_open_port);

/* A person reads this in a browser, and the first word tells it from the app's own errors. */
static void render_for_visitor(struct request *request, const struct error *err)
{
    bool is_bad_gateway = err->kind == ERROR_CONFLICT ||
                          (err->kind == ERROR_NOT_FOUND && request->host.kind == HOST_E2B_PORT);
    struct buffer text = {0};
    buffer_format(&text, "Cordon: %s\n", err->message);
    (void)respond_buffer(request, is_bad_gateway ? 502 : http_status_of(err->kind),
                         "text/plain; charset=utf-8", &text);
}

const struct protocol port_protocol = {NULL, render_for_visitor};
