/* /sessions/{id}/ports: opening and closing ports. api/http/ports/ carries their traffic. */
#include "sessions/ports.h"

#include "api/http/routing/hosts.h"
#include "api/http/routing/locators.h"
#include "api/http/routing/query.h"
#include "base/text.h"
#include "schema/fields.h"

static int find_session(struct request *request, struct session **ret, struct error *err)
{
    int r = sessions_find(&request->caller, request_capture(request, "id"), ret, err);
    if (r >= 0)
        request_log_id(request, session_id(*ret));
    return r;
}

static json_t *describe_port(const struct request *request, const struct open_port *open)
{
    auto_free char *url = sandbox_url(request, open->label);
    return json_pack("{s:i, s:s, s:b}", "port", open->port, "url", url, "keep_host",
                     open->keeps_host);
}

static int open_port(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    json_auto_t *body = NULL;
    int64_t port = 0;
    bool keeps_host = false;
    struct open_port open;
    int r = find_session(request, &session, err);
    if (r >= 0)
        r = body_object(request, &body, err);
    struct fields fields = {body};
    if (r >= 0)
        r = fields_check(fields, PARAMETERS("port", "keep_host"), err);
    if (r >= 0)
        r = field_require(fields, "port", err);
    if (r >= 0)
        r = field_integer(fields, "port", 1, UINT16_MAX, &port, err);
    if (r >= 0)
        r = field_boolean(fields, "keep_host", &keeps_host, err);
    if (r >= 0)
        r = session_open_port(session, &request->caller, (int)port, keeps_host, &open, err);
    return r < 0 ? r : respond_json(request, 201, describe_port(request, &open));
}

static int list_ports(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    struct open_ports open;
    int r = find_session(request, &session, err);
    if (r >= 0)
        r = session_list_ports(session, &open, err);
    if (r < 0)
        return r;
    json_t *items = json_array();
    for (size_t i = 0; i < open.count; i++)
        (void)json_array_append_new(items, describe_port(request, &open.of[i]));
    return respond_with_page_of(request, items, err);
}

static int close_port(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    int64_t port = 0;
    int r = find_session(request, &session, err);
    if (r < 0)
        return r;
    if (!parse_integer(request_capture(request, "port"), &port) || port < 1 || port > UINT16_MAX)
        return refuse_field(err, "port", "expected a number from 1 to 65535");
    r = session_close_port(session, (int)port, err);
    return r < 0 ? r : respond_empty(request, 204);
}

static const struct route routes[] = {
    {"POST", "/sessions/{id}/ports", ACCESS_KEY, open_port, .locate = locate_session},
    {"GET", "/sessions/{id}/ports", ACCESS_KEY, list_ports, PARAMETERS("limit", "cursor"),
     .locate = locate_session},
    {"DELETE", "/sessions/{id}/ports/{port}", ACCESS_KEY, close_port, .locate = locate_session},
};
ROUTES(routes, native_protocol);
