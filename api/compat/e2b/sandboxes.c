/* Creates, describes and kills sandboxes. Older clients use /sandboxes, and newer ones
 * /v2/sandboxes. */
#include "api/compat/e2b/sandboxes.h"

#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/lifetime.h"
#include "api/compat/e2b/network.h"
#include "api/compat/e2b/ports.h"
#include "api/compat/e2b/templates.h"
#include "api/compat/e2b/tokens.h"
#include "api/http/routes/job_calls.h"
#include "api/http/routing/locators.h"
#include "api/http/server/request.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "sandbox/layout.h"
#include "sessions/sessions.h"
#include <sys/param.h>

/* Clients choose their features by this version. It is the first with all that is served here. */
#define ENVD_VERSION "0.6.4"

static int refuse_unsupported(const json_t *body, struct error *err)
{
    static const char *const features[][2] = {
        {"iam", "workload identities"},
        {"mcp", "E2B's MCP gateway"},
        {"volumeMounts", "volumes"},
    };
    for (size_t i = 0; i < COUNT_OF(features); i++) {
        const json_t *value = json_object_get(body, features[i][0]);
        if (json_object_size(value) || json_array_size(value))
            return e2b_refuse_feature(err, features[i][0], features[i][1]);
    }
    return 0;
}

/* Clients time their own calls by hanging up, and cannot be told that output was cut. */
static int choose_limits(struct fields fields, struct limits *limits, struct error *err)
{
    const int64_t *max = config.max_limits.of;
    limits->of[LIMIT_TIMEOUT_MS] = max[LIMIT_TIMEOUT_MS];
    limits->of[LIMIT_OUTPUT_BYTES] = max[LIMIT_OUTPUT_BYTES];
    int64_t cores = 0;
    int r = field_integer(fields, "cpuCount", 1, MAX(max[LIMIT_CPU_PERCENT] / 100, 1), &cores, err);
    limits->of[LIMIT_CPU_PERCENT] = MIN(cores * 100, max[LIMIT_CPU_PERCENT]);
    if (r >= 0)
        r = field_integer(fields, "memoryMB", limit_range(LIMIT_MEMORY_MB).min,
                          max[LIMIT_MEMORY_MB], &limits->of[LIMIT_MEMORY_MB], err);
    return r;
}

struct session_options e2b_session_options(const char *template)
{
    return (struct session_options){
        .directory = SANDBOX_HOME, .marks_values = true, .template = template};
}

/* Returns what to lay over a snapshot's own settings: all that was asked for, but the snapshot's
 * environment and the limits that were left at 0. */
static json_t *over_snapshot(const json_t *body, const struct limits *named)
{
    json_t *given = json_deep_copy(body);
    (void)json_object_del(given, "environment");
    for (int limit = 0; limit < LIMIT_COUNT; limit++)
        if (!named->of[limit])
            (void)json_object_del(json_object_get(given, "limits"), limit_names[limit]);
    return given;
}

static int start(struct session_request *asked, struct session_options *options, const char *key,
                 struct session **ret, struct error *err)
{
    auto_template struct template template = {0};
    int r = e2b_find_template(&asked->caller, options->template, &template, err);
    if (r < 0)
        return r;
    struct limits named = asked->limits;
    asked->environment = template.environment;
    asked->snapshot = json_text_member(template.snapshot, "id");
    options->files_only =
        json_member(json_object_get(template.snapshot, "metadata"), E2B_SNAPSHOT_MODE);
    r = session_request_finish(asked, err);
    if (r < 0)
        return r;
    json_auto_t *given = template.snapshot ? over_snapshot(asked->body, &named) : NULL;
    asked->given = given;
    return key ? sessions_create_unless_live(asked, options, key, ret, err)
               : sessions_create(asked, options, ret, err);
}

/* `idempotency_key` may be NULL. */
static int create(const json_t *body, const struct caller *caller, const char *idempotency_key,
                  struct session **ret, struct error *err)
{
    struct fields fields = {body};
    struct session_options options = e2b_session_options(E2B_DEFAULT_TEMPLATE);
    auto_session_request struct session_request asked = session_request_new(caller);
    asked.idle_timeout_ms = MAX_SESSION_IDLE_MS;
    int r = refuse_unsupported(body, err);
    if (r >= 0)
        r = e2b_read_lifetime(fields, &options.lifetime, err);
    asked.on_idle = options.lifetime.on_expiry == ON_EXPIRY_END ? ON_IDLE_END : ON_IDLE_PAUSE;
    if (r >= 0)
        r = field_text(fields, "templateID", &options.template, err);
    if (r >= 0)
        r = choose_limits(fields, &asked.limits, err);
    if (r >= 0)
        r = field_env(fields, "envVars", &asked.env, err);
    if (r >= 0)
        r = field_metadata(fields, &asked.metadata, err);
    json_t *rules = NULL;
    if (r >= 0)
        r = field_object(fields, "network", &rules, err);
    if (r >= 0)
        r = e2b_read_network(fields, (struct fields){rules, "network"}, &asked.network, err);
    if (r >= 0)
        r = e2b_read_port_policy((struct fields){rules, "network"}, &options.ports, err);
    return r < 0 ? r : start(&asked, &options, idempotency_key, ret, err);
}

/* A sandbox that has ended is not found, and nor is a session that is not a sandbox. */
static int find_sandbox(const struct caller *caller, const char *id, struct session **ret,
                        struct error *err)
{
    auto_session struct session *session = NULL;
    int r = sessions_find(caller, id, &session, err);
    if (r >= 0)
        r = session_check(session, err);
    if (r < 0 && err->kind != ERROR_NOT_FOUND && r != -ESHUTDOWN)
        return r;
    if (r < 0 || !session_template(session))
        return refuse(err, ERROR_NOT_FOUND, "There is no sandbox \"%.100s\"", id);
    *ret = TAKE(session);
    return 0;
}

json_t *e2b_describe_sandbox(struct session *session)
{
    struct session_info info = session_info(session);
    const char *template = session_template(session);
    if (!template || !info.expires_at)
        return NULL;
    const int64_t *limits = session_limits(session)->of;
    json_t *sandbox = json_pack(
        "{s:s, s:s, s:s, s:I, s:s, s:o, s:O, s:I, s:I}", "templateID", template, "clientID",
        "cordon", "envdVersion", ENVD_VERSION, "cpuCount",
        (json_int_t)howmany(limits[LIMIT_CPU_PERCENT], 100), "sandboxID", session_id(session),
        "startedAt", json_of_time(info.created_at), "metadata", info.metadata, "memoryMB",
        (json_int_t)limits[LIMIT_MEMORY_MB], "diskSizeMB", (json_int_t)limits[LIMIT_DISK_MB]);
    e2b_describe_lifetime(&info, sandbox);
    auto_network_access struct network_access network = {0};
    session_get_network(session, &network);
    e2b_describe_network(&network, sandbox);
    e2b_describe_port_policy(session_port_policy(session), sandbox);
    return sandbox;
}

json_t *e2b_describe_with_tokens(const struct request *request, struct session *session)
{
    json_t *sandbox = e2b_describe_sandbox(session);
    if (!sandbox)
        return NULL;
    auto_free char *token = e2b_token(session, request->caller.key_serial);
    auto_free char *traffic_token = e2b_traffic_token(session, request->caller.key_serial);
    /* Without a domain, older clients would send the user's code to E2B's own. */
    auto_free char *domain = sandbox_authority(request);
    (void)json_object_update_new(sandbox,
                                 json_pack("{s:s, s:s, s:s}", "envdAccessToken", token,
                                           "trafficAccessToken", traffic_token, "domain", domain));
    return sandbox;
}

int e2b_respond_sandbox(struct request *request, unsigned status, struct session *session,
                        struct error *err)
{
    request_log_id(request, session_id(session));
    json_t *sandbox = e2b_describe_with_tokens(request, session);
    return sandbox ? respond_json(request, status, sandbox)
                   : refuse(err, ERROR_NOT_FOUND, "The sandbox has just ended");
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
        r = create(body, &request->caller, key, &session, err);
    return r < 0 ? r : e2b_respond_sandbox(request, 201, session, err);
}

int e2b_find_sandbox(struct request *request, struct session **ret, struct error *err)
{
    int r = find_sandbox(&request->caller, request_capture(request, "id"), ret, err);
    if (r >= 0)
        request_log_id(request, session_id(*ret));
    return r;
}

int e2b_find_with_body(struct request *request, struct session **ret, json_t **ret_body,
                       struct error *err)
{
    int r = e2b_find_sandbox(request, ret, err);
    return r < 0 || !request->body.size ? r : body_object(request, ret_body, err);
}

int e2b_check_running(struct session *session, struct error *err)
{
    return session_info(session).is_suspended ? refuse(err, ERROR_NOT_FOUND, E2B_SANDBOX_PAUSED)
                                              : 0;
}

static int get_sandbox(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    int r = e2b_find_sandbox(request, &session, err);
    return r < 0 ? r : e2b_respond_sandbox(request, 200, session, err);
}

static int delete_sandbox(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    int r = e2b_find_sandbox(request, &session, err);
    if (r >= 0)
        r = session_delete(session, "it was killed", err);
    return r < 0 ? r : respond_empty(request, 204);
}

static int put_network(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    json_auto_t *body = NULL;
    auto_network_access struct network_access network = {0};
    int r = e2b_find_sandbox(request, &session, err);
    if (r >= 0)
        r = e2b_check_running(session, err);
    if (r >= 0)
        r = body_object(request, &body, err);
    if (r >= 0)
        r = e2b_refuse_port_policy((struct fields){body}, err);
    if (r >= 0)
        r = e2b_read_network((struct fields){body}, (struct fields){body}, &network, err);
    if (r >= 0)
        r = session_set_network(session, &network, err);
    return r < 0 ? r : respond_empty(request, 204);
}

static const struct route routes[] = {
    {"POST", "/e2b/sandboxes", ACCESS_KEY, post_sandbox},
    {"POST", "/e2b/v2/sandboxes", ACCESS_KEY, post_sandbox},
    {"GET", "/e2b/sandboxes/{id}", ACCESS_KEY, get_sandbox, .locate = locate_session},
    {"DELETE", "/e2b/sandboxes/{id}", ACCESS_KEY, delete_sandbox, .locate = locate_session},
    {"PUT", "/e2b/sandboxes/{id}/network", ACCESS_KEY, put_network, .locate = locate_session},
};
ROUTES(routes, e2b_api_protocol);

static int get_health(struct request *request, struct error *err)
{
    int r = session_check(request->state, err);
    return r < 0 ? r : respond_empty(request, 204);
}

static const struct route health_routes[] = {SANDBOX_ROUTE("GET", "/health", get_health)};
ROUTES(health_routes, e2b_sandbox_protocol);
