/* The routes that describe the service itself: health, replicas, languages, limits, metrics and the
 * spec. */
#include "analysis/analysis.h"
#include "api/http/replicas/languages.h"
#include "api/http/routing/query.h"
#include "api/http/routing/route.h"
#include "api/http/server/phase.h"
#include "base/assets.h"
#include "base/json.h"
#include "base/metrics.h"
#include "languages/discovery.h"
#include "languages/runtimes.h"
#include "network/access.h"
#include "nodes/nodes.h"
#include "store/store.h"

/* The build embeds openapi.yaml, and a copy of it as JSON. */
extern const struct asset spec_assets[], json_spec_assets[];

static const char *health_status(enum phase phase)
{
    if (phase != PHASE_SERVING)
        return phase == PHASE_STARTING ? "starting" : "draining";
    enum lease_state lease = nodes_lease_state();
    if (lease != LEASE_HELD)
        return lease == LEASE_ENDED ? "rejoining" : "database_unreachable";
    return store_is_writable() ? "ok" : "unable_to_store";
}

/* Behind a balancer, this tells whose figures an answer has. */
static void name_replica(struct request *request)
{
    if (config.node)
        respond_header(request, "Cordon-Node", config.node);
}

static int get_health(struct request *request, __attribute__((unused)) struct error *err)
{
    enum phase phase = phase_now();
    const char *status = health_status(phase);
    json_t *health = json_pack("{s:s, s:s}", "status", status, "version", CORDON_VERSION);
    if (phase == PHASE_SERVING || phase == PHASE_DRAINING)
        (void)json_object_update_new(
            health, json_pack("{s:o, s:s, s:o}", "isolation", runtimes_describe_isolation(), "llm",
                              analysis_llm_health(), "templates", runtimes_describe_templates()));
    name_replica(request);
    return respond_json(request, strcmp(status, "ok") == 0 ? 200 : 503, health);
}

static int get_nodes(struct request *request, struct error *err)
{
    json_t *nodes = NULL;
    int r = nodes_list(&nodes, err);
    return r < 0 ? r : respond_with_page_of(request, nodes, err);
}

static int get_languages(struct request *request, struct error *err)
{
    return respond_with_page_of(request, languages_describe(), err);
}

static int get_limits(struct request *request, struct error *err)
{
    const struct caller *caller = &request->caller;
    auto_network_access struct network_access network = {NETWORK_ALL};
    int r = network_access_grant(&network, caller->owner, err);
    if (r < 0)
        return r;
    /* clang-format off */
    return respond_json(request, 200, json_pack("{s:o, s:o, s:o, s:o, s:s, s:o, s:o, s:o, s:s}",
        "defaults", json_of_limits(&config.default_limits),
        "session_defaults", json_of_limits(&config.session_limits),
        "ceilings", json_of_limits(&config.max_limits),
        "network", json_of_network_access(&network),
        "analysis", analysis_mode_names[caller->analysis],
        "max_running", caller->max_running ? json_integer(caller->max_running) : json_null(),
        "max_rate", caller->max_rate ? json_integer(caller->max_rate) : json_null(),
        "owner", json_of_owner(caller->owner),
        "role", role_names[caller->role]));
    /* clang-format on */
}

static int get_metrics(struct request *request, __attribute__((unused)) struct error *err)
{
    struct buffer text = {0};
    metrics_render(&text);
    name_replica(request);
    return respond_buffer(request, 200, "text/plain; version=0.0.4; charset=utf-8", &text);
}

static int get_spec(struct request *request, __attribute__((unused)) struct error *err)
{
    return respond_bytes(request, 200, "application/yaml", asset_bytes(&spec_assets[0]));
}

static int get_json_spec(struct request *request, __attribute__((unused)) struct error *err)
{
    return respond_bytes(request, 200, "application/json", asset_bytes(&json_spec_assets[0]));
}

static const struct route routes[] = {
    /* Monitors add parameters to get past caches, and would take a refusal for an outage. */
    {"GET", "/health", ACCESS_PUBLIC, get_health, PARAMETERS("*")},
    {"GET", "/nodes", ACCESS_ADMIN, get_nodes, PARAMETERS("limit", "cursor")},
    {"GET", "/languages", ACCESS_KEY, get_languages, PARAMETERS("limit", "cursor"),
     LISTS_LANGUAGES},
    {"GET", "/limits", ACCESS_KEY, get_limits},
    {"GET", "/metrics", ACCESS_METRICS, get_metrics},
    {"GET", "/openapi.yaml", ACCESS_PUBLIC, get_spec},
    {"GET", "/openapi.json", ACCESS_PUBLIC, get_json_spec},
};
ROUTES(routes, native_protocol);
