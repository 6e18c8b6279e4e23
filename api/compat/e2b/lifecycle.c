/* Creating, finding, extending and killing sandboxes. Clients use /sandboxes or /v2/sandboxes,
 * by their age. */
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/sandbox.h"
#include "api/compat/e2b/tokens.h"
#include "api/http/job_calls.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"

static int respond_sandbox(struct request *request, unsigned status, struct session *session,
                           struct error *err)
{
    request_log_id(request, session_id(session));
    json_auto_t *view = session_view(session);
    json_t *sandbox = e2b_describe_sandbox(view);
    if (!sandbox)
        return refuse(err, ERROR_NOT_FOUND, "The sandbox has just ended");
    auto_free char *token = e2b_token(session, request->caller.key_serial);
    (void)json_object_update_new(
        sandbox, json_pack("{s:s, s:s}", "envdAccessToken", token, "trafficAccessToken", token));
    return respond_json(request, status, sandbox);
}

static int post_sandbox(struct request *request, struct error *err)
{
    json_auto_t *body = NULL;
    auto_session struct session *session = NULL;
    const char *key = NULL;
    int r = read_idempotency_key(request, &key, err);
    if (r >= 0)
        r = body_object(request, &body, err);
    if (r >= 0)
        r = e2b_create_sandbox(body, &request->caller, key, &session, err);
    return r < 0 ? r : respond_sandbox(request, 201, session, err);
}

static int find(struct request *request, struct session **ret, struct error *err)
{
    int r = e2b_find_sandbox(&request->caller, request_capture(request, "id"), ret, err);
    if (r >= 0)
        request_log_id(request, session_id(*ret));
    return r;
}

static int get_sandbox(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    int r = find(request, &session, err);
    return r < 0 ? r : respond_sandbox(request, 200, session, err);
}

static int delete_sandbox(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    int r = find(request, &session, err);
    if (r < 0)
        return r;
    (void)session_end(session, "it was killed");
    return respond_empty(request, 204);
}

static int read_lifetime(struct request *request, int64_t *ret_ms, struct error *err)
{
    json_auto_t *body = NULL;
    int r = request->body.size ? body_object(request, &body, err) : 0;
    return r < 0 ? r : e2b_read_lifetime((struct fields){body}, ret_ms, err);
}

static int post_timeout(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    int64_t ms = 0;
    int r = find(request, &session, err);
    if (r >= 0)
        r = read_lifetime(request, &ms, err);
    if (r >= 0)
        r = session_set_lifetime(session, ms, err);
    return r < 0 ? r : respond_empty(request, 204);
}

static bool outlives(struct session *session, int64_t ms)
{
    json_auto_t *view = session_view(session);
    int64_t end = 0;
    return parse_timestamp(json_bytes(json_object_get(view, "expires_at")).data, &end) &&
           end > wall_us() + ms * 1000;
}

/* Connecting can lengthen a sandbox's life, but never shortens it. */
static int post_connect(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    int64_t ms = 0;
    int r = find(request, &session, err);
    if (r >= 0)
        r = read_lifetime(request, &ms, err);
    if (r >= 0 && !outlives(session, ms))
        r = session_set_lifetime(session, ms, err);
    return r < 0 ? r : respond_sandbox(request, 200, session, err);
}

static const struct route routes[] = {
    {"POST", "/e2b/sandboxes", ACCESS_KEY, post_sandbox},
    {"POST", "/e2b/v2/sandboxes", ACCESS_KEY, post_sandbox},
    {"GET", "/e2b/sandboxes/{id}", ACCESS_KEY, get_sandbox},
    {"DELETE", "/e2b/sandboxes/{id}", ACCESS_KEY, delete_sandbox},
    {"POST", "/e2b/sandboxes/{id}/timeout", ACCESS_KEY, post_timeout},
    {"POST", "/e2b/sandboxes/{id}/connect", ACCESS_KEY, post_connect},
    {"POST", "/e2b/v2/sandboxes/{id}/connect", ACCESS_KEY, post_connect},
};
ROUTES(routes, e2b_api_protocol);

static int get_health(struct request *request, struct error *err)
{
    int r = session_check(request->state, err);
    return r < 0 ? r : respond_empty(request, 204);
}

static const struct route health_routes[] = {SANDBOX_ROUTE("GET", "/health", get_health)};
ROUTES(health_routes, e2b_sandbox_protocol);
