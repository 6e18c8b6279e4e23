/* Creates, lists, extends and kills sandboxes. A sandbox is a session that has a lifetime and
 * starts in the user's home. Older clients use /sandboxes, and newer ones /v2/sandboxes. */
#include "api/compat/e2b/errors.h"
#include "api/compat/e2b/network.h"
#include "api/compat/e2b/notes.h"
#include "api/compat/e2b/tokens.h"
#include "api/http/routes/job_calls.h"
#include "api/http/routing/query.h"
#include "api/http/server/request.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "environments/environments.h"
#include "sandbox/layout.h"
#include "sessions/sessions.h"
#include <sys/param.h>

/* Clients choose their features by this version. It lets them close a command's input, and a later
 * one would have them send uploads that are not multipart. */
#define ENVD_VERSION "0.5.2"

enum { DEFAULT_LIFETIME_S = 300, MAX_LIFETIME_S = MAX_SESSION_IDLE_MS / 1000 };

static const char *const stock_templates[] = {"base", "code-interpreter-v1", NULL};

static const struct {
    const char *field, *member, *feature;
} unsupported[] = {
    {"autoPause", NULL, "pausing a sandbox"}, {"autoResume", "enabled", "pausing a sandbox"},
    {"iam", NULL, "workload identities"},     {"mcp", NULL, "E2B's MCP gateway"},
    {"volumeMounts", NULL, "volumes"},
};

static int refuse_unsupported(const json_t *body, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(unsupported); i++) {
        const json_t *value = json_object_get(body, unsupported[i].field);
        if (unsupported[i].member)
            value = json_object_get(value, unsupported[i].member);
        if (json_is_true(value) || json_object_size(value) || json_array_size(value))
            return e2b_refuse_feature(err, unsupported[i].field, unsupported[i].feature);
    }
    return 0;
}

/* Reads `timeout`, which is in seconds. */
static int read_lifetime(struct fields fields, int64_t *ret_ms, struct error *err)
{
    int64_t seconds = DEFAULT_LIFETIME_S;
    int r = field_integer(fields, "timeout", 0, MAX_LIFETIME_S, &seconds, err);
    if (r >= 0)
        *ret_ms = MAX(seconds * 1000, 1); /* To a session, 0 would mean no end at all. */
    return r;
}

/* A template is the environment of that name. E2B's own need none, but an operator may give them
 * one, so that unchanged programs find more packages. */
static int choose_environment(const char *template, struct session_request *asked,
                              struct error *err)
{
    struct environment *environment = NULL;
    int r = environments_acquire(template, &environment, err);
    environment_release(environment);
    if (r >= 0)
        asked->environment = template;
    else if (err->kind == ERROR_INVALID_REQUEST && name_index(stock_templates, template) >= 0)
        return 0;
    else if (err->kind == ERROR_INVALID_REQUEST)
        return refuse(err, ERROR_NOT_FOUND,
                      "There is no template \"%.100s\". In Cordon a template is an environment: "
                      "make it with PUT /environments/NAME",
                      template);
    return r;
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

static int create(const json_t *body, const struct caller *caller, const char *creation_key,
                  struct session **ret, struct error *err)
{
    struct fields fields = {body};
    struct session_options options = {.directory = SANDBOX_HOME, .marks_values = true};
    const char *template = stock_templates[0];
    auto_session_request struct session_request asked = session_request_new(caller);
    asked.idle_timeout_ms = MAX_SESSION_IDLE_MS;
    int r = refuse_unsupported(body, err);
    if (r >= 0)
        r = read_lifetime(fields, &options.lifetime_ms, err);
    if (r >= 0)
        r = field_text(fields, "templateID", &template, err);
    if (r >= 0)
        r = choose_environment(template, &asked, err);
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
        r = session_request_finish(&asked, err);
    options.template = template;
    if (r >= 0)
        r = sessions_create(&asked, &options, ret, err);
    if (r >= 0 && creation_key)
        notes_add_creation(session_id(*ret), creation_key);
    return r;
}

/* A sandbox that has ended is not found, and nor is a session that is not a sandbox. */
static int find_sandbox(const struct caller *caller, const char *id, struct session **ret,
                        struct error *err)
{
    auto_session struct session *session = NULL;
    if (sessions_find(caller, id, &session, err) < 0 || !session_template(session) ||
        session_check(session, err) < 0)
        return refuse(err, ERROR_NOT_FOUND, "There is no running sandbox \"%.100s\"", id);
    *ret = TAKE(session);
    return 0;
}

/* While a sandbox that the caller made with `idempotency_key` is live, this gives that one. The
 * key may be NULL. */
static int create_once(const json_t *body, const struct caller *caller, const char *idempotency_key,
                       struct session **ret, struct error *err)
{
    if (!idempotency_key)
        return create(body, caller, NULL, ret, err);
    char creation_key[SHA256_HEX_SIZE];
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    fingerprint_add(&fingerprint, bytes_of(caller->owner));
    fingerprint_add(&fingerprint, bytes_of(idempotency_key));
    fingerprint_end(&fingerprint, creation_key);

    /* A repeat waits for the first request. The digest picks the lock, so that few others wait. */
    static pthread_mutex_t locks[128] = {[0 ... 127] = PTHREAD_MUTEX_INITIALIZER};
    LOCK(&locks[creation_key[0] & 127]);
    auto_free char *first = notes_find_creation(creation_key);
    return first ? find_sandbox(caller, first, ret, err)
                 : create(body, caller, creation_key, ret, err);
}

/* Returns NULL if the session is not a live sandbox. */
static json_t *describe_sandbox(struct session *session)
{
    struct session_info info = session_info(session);
    const char *template = session_template(session);
    if (!template || !info.expires_at)
        return NULL;
    const int64_t *limits = session_limits(session)->of;
    /* Python's client fails without the last two, which are about paused sandboxes. */
    json_t *sandbox = json_pack(
        "{s:s, s:s, s:s, s:s, s:I, s:s, s:o, s:o, s:O, s:I, s:I, s:n, s:n}", "templateID", template,
        "clientID", "cordon", "envdVersion", ENVD_VERSION, "state", "running", "cpuCount",
        (json_int_t)howmany(limits[LIMIT_CPU_PERCENT], 100), "sandboxID", session_id(session),
        "startedAt", json_of_time(info.created_at), "endAt", json_of_time(info.expires_at),
        "metadata", info.metadata, "memoryMB", (json_int_t)limits[LIMIT_MEMORY_MB], "diskSizeMB",
        (json_int_t)limits[LIMIT_DISK_MB], "pausedRetentionSeconds", "expiresAt");
    auto_network_access struct network_access network = {0};
    session_get_network(session, &network);
    e2b_describe_network(&network, sandbox);
    return sandbox;
}

static int respond_sandbox(struct request *request, unsigned status, struct session *session,
                           struct error *err)
{
    request_log_id(request, session_id(session));
    json_t *sandbox = describe_sandbox(session);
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
        r = create_once(body, &request->caller, key, &session, err);
    return r < 0 ? r : respond_sandbox(request, 201, session, err);
}

static int find_named(struct request *request, struct session **ret, struct error *err)
{
    int r = find_sandbox(&request->caller, request_capture(request, "id"), ret, err);
    if (r >= 0)
        request_log_id(request, session_id(*ret));
    return r;
}

static int get_sandbox(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    int r = find_named(request, &session, err);
    return r < 0 ? r : respond_sandbox(request, 200, session, err);
}

static int delete_sandbox(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    int r = find_named(request, &session, err);
    if (r < 0)
        return r;
    (void)session_end(session, "it was killed");
    return respond_empty(request, 204);
}

static int read_lifetime_from_body(struct request *request, int64_t *ret_ms, struct error *err)
{
    json_auto_t *body = NULL;
    int r = request->body.size ? body_object(request, &body, err) : 0;
    return r < 0 ? r : read_lifetime((struct fields){body}, ret_ms, err);
}

static int post_timeout(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    int64_t ms = 0;
    int r = find_named(request, &session, err);
    if (r >= 0)
        r = read_lifetime_from_body(request, &ms, err);
    if (r >= 0)
        r = session_set_lifetime(session, ms, err);
    return r < 0 ? r : respond_empty(request, 204);
}

static int put_network(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    json_auto_t *body = NULL;
    auto_network_access struct network_access network = {0};
    int r = find_named(request, &session, err);
    if (r >= 0)
        r = body_object(request, &body, err);
    if (r >= 0)
        r = e2b_read_network((struct fields){body}, (struct fields){body}, &network, err);
    if (r >= 0)
        r = session_set_network(session, &network, err);
    return r < 0 ? r : respond_empty(request, 204);
}

/* Connecting can lengthen a sandbox's life, but never shortens it. */
static int post_connect(struct request *request, struct error *err)
{
    auto_session struct session *session = NULL;
    int64_t ms = 0;
    int r = find_named(request, &session, err);
    if (r >= 0)
        r = read_lifetime_from_body(request, &ms, err);
    if (r >= 0 && session_info(session).expires_at <= wall_us() + ms * 1000)
        r = session_set_lifetime(session, ms, err);
    return r < 0 ? r : respond_sandbox(request, 200, session, err);
}

enum { DEFAULT_LIMIT = 100 };

struct search {
    json_t *metadata;
    const char *template;
    /* Ids sort by time, so the last id of a page is a cursor that stays good while its reader
     * kills what it has seen. */
    const char *after_id;
    int64_t started_after;
    bool wants_running, is_ascending;
    size_t limit;
};

static json_t *decode_twice(const char *text)
{
    json_auto_t *once = percent_decode(bytes_of(text));
    return once ? percent_decode(json_bytes(once)) : NULL;
}

/* The parameter is a query string itself, whose names and values were escaped once more. */
static int read_metadata(const char *text, json_t *metadata, struct error *err)
{
    auto_free char *pairs = xstrdup(text);
    for (char *rest = pairs, *pair; *text && (pair = strsep(&rest, "&"));) {
        json_auto_t *name = decode_twice(strsep(&pair, "="));
        json_auto_t *value = pair ? decode_twice(pair) : NULL;
        if (!name || !value)
            return refuse_field(err, "metadata", "expected percent-encoded NAME=VALUE pairs");
        (void)json_object_set(metadata, json_string_value(name), value);
    }
    return 0;
}

static int read_search(const struct request *request, struct search *search, struct error *err)
{
    const char *state = request_parameter(request, "state");
    const char *order = request_parameter(request, "order");
    const char *started = request_parameter(request, "startedAfter");
    const char *metadata = request_parameter(request, "metadata");
    struct page page;
    int r = query_page(request, &page, err);
    if (r < 0)
        return r;
    search->limit = request_parameter(request, "limit") ? (size_t)page.limit : DEFAULT_LIMIT;
    search->template = request_parameter(request, "template");
    search->after_id = request_parameter(request, "nextToken");
    search->wants_running = !state || strstr(state, "running");
    search->is_ascending = order && !strcmp(order, "asc");
    if (started && !parse_timestamp(started, &search->started_after))
        return refuse_field(err, "startedAfter", "expected an RFC 3339 time");
    return metadata ? read_metadata(metadata, search->metadata, err) : 0;
}

static int compare_ids(const struct search *search, const char *left, const char *right)
{
    return search->is_ascending ? strcmp(left, right) : strcmp(right, left);
}

static int compare_sessions(const void *left, const void *right, void *search)
{
    return compare_ids(search, session_id(*(struct session *const *)left),
                       session_id(*(struct session *const *)right));
}

static bool matches(const struct search *search, struct session *session)
{
    struct session_info info = session_info(session);
    const char *name;
    json_t *value;
    json_object_foreach(search->metadata, name, value)
    {
        if (!json_equal(value, json_object_get(info.metadata, name)))
            return false;
    }
    const char *template = session_template(session);
    return template && search->wants_running && info.created_at >= search->started_after &&
           (!search->template || !strcmp(search->template, template)) &&
           (!search->after_id || !*search->after_id ||
            compare_ids(search, search->after_id, session_id(session)) < 0);
}

static int list_sandboxes(struct request *request, struct error *err)
{
    json_auto_t *metadata = json_object();
    struct search search = {.metadata = metadata};
    int r = read_search(request, &search, err);
    auto_sessions struct session_list live = {0};
    if (r >= 0)
        r = sessions_list_expiring(&request->caller, &live, err);
    if (r < 0)
        return r;

    if (live.count)
        qsort_r(live.items, live.count, sizeof(struct session *), compare_sessions, &search);
    json_t *page = json_array();
    const char *last_id = NULL;
    for (size_t i = 0; i < live.count; i++) {
        struct session *session = live.items[i];
        json_auto_t *sandbox = matches(&search, session) ? describe_sandbox(session) : NULL;
        if (!sandbox)
            continue;
        if (json_array_size(page) == search.limit) {
            respond_header(request, "X-Next-Token", last_id);
            break;
        }
        (void)json_array_append(page, sandbox);
        last_id = session_id(session);
    }
    return respond_json(request, 200, page);
}

static const struct route routes[] = {
    {"POST", "/e2b/sandboxes", ACCESS_KEY, post_sandbox},
    {"POST", "/e2b/v2/sandboxes", ACCESS_KEY, post_sandbox},
    {"GET", "/e2b/sandboxes", ACCESS_KEY, list_sandboxes},
    {"GET", "/e2b/v2/sandboxes", ACCESS_KEY, list_sandboxes},
    {"GET", "/e2b/sandboxes/{id}", ACCESS_KEY, get_sandbox},
    {"DELETE", "/e2b/sandboxes/{id}", ACCESS_KEY, delete_sandbox},
    {"POST", "/e2b/sandboxes/{id}/timeout", ACCESS_KEY, post_timeout},
    {"PUT", "/e2b/sandboxes/{id}/network", ACCESS_KEY, put_network},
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
