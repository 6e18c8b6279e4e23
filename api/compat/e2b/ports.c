#include "api/compat/e2b/ports.h"

#include <stdio.h>

#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/tokens.h"
#include "api/http/ports/visits.h"
#include "api/http/server/address.h"
#include "base/alloc.h"
#include "base/json.h"
#include "keys/keys.h"

#define PORT_VARIABLE "${PORT}"

/* The policy */

static char *fill_in_port(const char *mask, int port)
{
    struct buffer host = {0};
    for (const char *at; (at = strstr(mask, PORT_VARIABLE)); mask = at + strlen(PORT_VARIABLE))
        buffer_format(&host, "%.*s%d", (int)(at - mask), mask, port);
    buffer_add_text(&host, mask);
    return buffer_take(&host);
}

static bool is_host_mask(const char *mask)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:[]";
    auto_free char *host = fill_in_port(mask, UINT16_MAX);
    return !host[strspn(host, allowed)] && authority_parse(host, &(struct authority){0});
}

int e2b_read_port_policy(struct fields rules, struct port_policy *ret, struct error *err)
{
    bool is_public = true, reaches_loopback = true;
    const char *mask = "";
    int r = field_boolean(rules, "allowPublicTraffic", &is_public, err);
    if (r >= 0)
        r = field_boolean(rules, "exposeLocalhostPorts", &reaches_loopback, err);
    if (r >= 0)
        r = field_text(rules, "maskRequestHost", &mask, err);
    if (r < 0)
        return r;
    if (!reaches_loopback)
        return e2b_refuse_feature(
            err, field_name(rules, "exposeLocalhostPorts").text,
            "hiding the servers on loopback; set allowPublicTraffic to false");
    if (json_array_size(json_member(rules.object, "httpsPorts")))
        return e2b_refuse_feature(err, field_name(rules, "httpsPorts").text,
                                  "servers that speak TLS themselves; serve plain HTTP");
    if (*mask && (strlen(mask) >= sizeof ret->host || !is_host_mask(mask)))
        return refuse_field(err, field_name(rules, "maskRequestHost").text,
                            "expected a host such as localhost:" PORT_VARIABLE);
    ret->needs_token = !is_public;
    (void)snprintf(ret->host, sizeof ret->host, "%s", mask);
    return 0;
}

int e2b_refuse_port_policy(struct fields rules, struct error *err)
{
    static const char *const names[] = {"allowPublicTraffic", "exposeLocalhostPorts",
                                        "maskRequestHost", "httpsPorts"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (json_member(rules.object, names[i]))
            return e2b_refuse_feature(err, names[i], "changing this after a sandbox is created");
    return 0;
}

void e2b_describe_port_policy(const struct port_policy *policy, json_t *sandbox)
{
    if (!policy->needs_token && !*policy->host)
        return;
    json_auto_t *more =
        json_pack("{s:{s:b, s:s*}}", "network", "allowPublicTraffic", !policy->needs_token,
                  "maskRequestHost", *policy->host ? policy->host : NULL);
    (void)json_object_update_recursive(sandbox, more);
}

/* Traffic */

/* Finds the key that the visit ends with. A visitor's requests do not count toward its rate. */
static int admit_visitor(const struct request *request, const struct session *session,
                         struct caller *ret, struct error *err)
{
    if (!keys_find_owner(session_owner(session), ret, NULL))
        return refuse(err, ERROR_NOT_FOUND, E2B_SANDBOX_GONE);
    if (!session_port_policy(session)->needs_token)
        return 0;
    const char *token = request_header(request, E2B_TRAFFIC_HEADER);
    int64_t serial = token ? strtoll(token, NULL, 10) : 0;
    auto_free char *expected = e2b_traffic_token(session, serial);
    if (token && secrets_equal(token, expected) && keys_find_serial(serial, ret))
        return 0;
    return refuse(err, ERROR_FORBIDDEN,
                  "This sandbox's ports are not public. Send its traffic access token in the "
                  "header " E2B_TRAFFIC_HEADER ".");
}

static int visit_sandbox_port(struct request *request, struct error *err)
{
    const struct named_host *host = &request->host;
    /* Such an answer comes from the API's own origin, so no browser may have it. */
    if (host->is_from_headers &&
        (request_header(request, "Origin") || request_header(request, "Sec-Fetch-Site")))
        return refuse(err, ERROR_FORBIDDEN, "A browser reaches a port only by its host name.");
    auto_session struct session *session = NULL;
    struct caller key;
    int r = host->port ? sessions_find_live(host->label, &session, err) : 0;
    if (r < 0 && err->kind != ERROR_NOT_FOUND)
        return r;
    if (!session || !session_template(session))
        return refuse(err, ERROR_NOT_FOUND, E2B_SANDBOX_GONE);
    r = admit_visitor(request, session, &key, err);
    if (r >= 0)
        r = e2b_wake(session, err);
    if (r < 0)
        return r;
    const char *mask = session_port_policy(session)->host;
    mask = !*mask && host->is_from_headers ? "localhost:" PORT_VARIABLE : mask;
    auto_free char *masked = *mask ? fill_in_port(mask, host->port) : NULL;
    return visit_begin(
        request, &(struct visited_port){TAKE(session), host->port, key.key_serial, masked}, err);
}

/* A visitor who would be turned away is not passed on. */
static int locate_sandbox_port(struct request *request, struct peer *ret, struct error *err)
{
    int r = e2b_locate_sandbox(request, ret, err);
    if (r <= 0)
        return r;
    auto_session struct session *session = NULL;
    r = sessions_look_at(request->host.label, &session, err);
    if (r < 0)
        return r;
    if (!session || !session_template(session))
        return refuse(err, ERROR_NOT_FOUND, E2B_SANDBOX_GONE);
    r = admit_visitor(request, session, &(struct caller){0}, err);
    return r < 0 ? r : 1;
}

const struct route e2b_port_route = PORT_ROUTE(visit_sandbox_port, locate_sandbox_port);
