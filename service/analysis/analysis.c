/* A verdict is reused, shared with an equal request in flight, or made and recorded. All three stay
 * within one owner: `cached`, or a quick answer, would tell what another key has sent. */
#include "analysis/analysis.h"

#include "analysis/expiry.h"
#include "analysis/flights.h"
#include "analysis/llm/llm.h"
#include "analysis/rules/rules.h"
#include "analysis/verdict.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/secret_variables.h"
#include "base/text.h"
#include "store/analyses.h"

METRIC(levels, .name = "cordon_analysis_levels_total", .help = "Verdicts given, by level",
       .type = METRIC_COUNTER, .label = "level", .values = level_names);
METRIC(actions, .name = "cordon_analysis_actions_total", .help = "Verdicts given, by action",
       .type = METRIC_COUNTER, .label = "action", .values = action_names);
METRIC(reuses, .name = "cordon_analysis_cached_total", .help = "Verdicts given that were reused",
       .type = METRIC_COUNTER);
METRIC(latency, .name = "cordon_analysis_duration_seconds", .help = "Time to a verdict",
       .type = METRIC_HISTOGRAM);

static bool has_llm; /* started, and not yet stopped */

int analysis_start(struct error *err)
{
    int r = config.llm_url ? llm_start(err) : 0;
    has_llm = config.llm_url && r >= 0;
    if (r < 0)
        return r;
    r = rules_start(err);
    if (r >= 0)
        r = expiry_start(err);
    if (r < 0)
        analysis_stop();
    return r;
}

void analysis_abort(void)
{
    if (has_llm)
        llm_abort();
}

void analysis_stop(void)
{
    expiry_stop();
    rules_stop();
    if (has_llm)
        llm_stop();
    has_llm = false;
}

bool analysis_asks_model(enum analysis_depth depth)
{
    return config.llm_url && depth != ANALYSE_RULES_ONLY;
}

bool analysis_blocks(const json_t *verdict)
{
    return bytes_equal(json_bytes(json_member(verdict, "action")),
                       bytes_of(action_names[ACTION_BLOCK]));
}

const char *analysis_llm_health(void)
{
    if (!config.llm_url)
        return "disabled";
    return llm_is_failing() ? "failing" : "ok";
}

int analysis_probe_llm(struct error *err)
{
    if (!config.llm_url)
        return refuse(err, ERROR_UNAVAILABLE, "there is no model; name an endpoint with --llm-url");
    return llm_probe(err);
}

static const char *model_part(enum analysis_depth depth)
{
    if (!config.llm_url)
        return "disabled";
    return depth == ANALYSE_RULES_ONLY ? "skipped" : llm_version();
}

/* A gate and a full analysis have one key, so that /analyze and then /execute make one call. */
static void make_reuse_key(const struct analysis_request *request, char key[SHA256_HEX_SIZE])
{
    const struct program *program = request->program;
    const char *parts[] = {program->owner, request->sha256, program->language->name,
                           rules_version(), model_part(request->depth)};
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        fingerprint_add(&fingerprint, bytes_of(parts[i]));
    fingerprint_add(&fingerprint, request->context.size ? request->context : bytes_of(""));
    for (size_t i = 0; i < program->file_count; i++) {
        fingerprint_add(&fingerprint, bytes_of(program->files[i].path));
        fingerprint_add(&fingerprint, program->files[i].content);
    }
    fingerprint_end(&fingerprint, key);
}

/* Takes over another request's verdict, or NULL, and returns it if it serves this one too. What a
 * gate decided without the model does not serve a full analysis. */
static json_t *adopt(json_t *verdict, const struct analysis_request *request)
{
    if (request->depth == ANALYSE_FULLY && verdict_has_llm_status(verdict, "skipped")) {
        json_decref(verdict);
        return NULL;
    }
    if (verdict && !verdict_has_llm_status(verdict, "failed"))
        json_object_set_new(verdict, "cached", json_true());
    return verdict;
}

static int record(const struct analysis_request *request, const struct analysis_record *made,
                  struct error *err)
{
    if (request->commit)
        return analyses_add(made, err);
    /* Beside a call to the model a commit is cheap, and the next request then makes no other. */
    if (!analysis_asks_model(request->depth))
        analyses_add_later(made);
    else if (analyses_add(made, err) < 0)
        log_warning("an analysis was not stored: %s", err->message);
    return 0;
}

static int reuse_or_make(const struct analysis_request *request, const char *key, json_t **ret,
                         struct error *err)
{
    json_auto_t *verdict = request->refresh ? NULL : adopt(analyses_find(key), request);
    if (!verdict) {
        bool is_reusable = false;
        int64_t created_at = wall_us();
        verdict = verdict_make(request, created_at, &is_reusable);
        mask_secrets_in_json(verdict, &request->program->env);
        const struct analysis_record made = {
            .id = json_text_member(verdict, "id"),
            .owner = request->program->owner,
            .sha256 = request->sha256,
            .reuse_key = is_reusable ? key : NULL,
            .created_at = created_at,
            .verdict = verdict,
        };
        int r = record(request, &made, err);
        if (r < 0)
            return r;
    }
    *ret = TAKE(verdict);
    return 0;
}

/* A leader looks the verdict up only once it leads, and lands only once it is committed, so no
 * request can slip between the two and make a second call. */
static int share_or_make(const struct analysis_request *request, const char *key, json_t **ret,
                         struct error *err)
{
    auto_free char *flight_key = xformat("%s%s", key, request->refresh ? " afresh" : "");
    json_t *verdict = NULL;
    struct flight *flight = NULL;
    while (!verdict && !(flight = flight_join(flight_key, &verdict)))
        verdict = adopt(verdict, request);
    if (flight) {
        int r = reuse_or_make(request, key, &verdict, err);
        flight_land(flight, verdict);
        if (r < 0)
            return r;
    }
    *ret = verdict;
    return 0;
}

static void count_verdict(const json_t *verdict, int64_t duration)
{
    int level = name_index(level_names, json_bytes(json_member(verdict, "level")).data);
    int action = name_index(action_names, json_bytes(json_member(verdict, "action")).data);
    if (level >= 0 && action >= 0) {
        metric_add(&levels, level, 1);
        metric_add(&actions, action, 1);
    }
    metric_add(&reuses, 0, json_is_true(json_member(verdict, "cached")));
    metric_observe(&latency, 0, duration);
}

int analysis_judge(const struct analysis_request *request, json_t **ret, struct error *err)
{
    int64_t start = now_us();
    char key[SHA256_HEX_SIZE];
    make_reuse_key(request, key);
    json_t *verdict = NULL;
    int r = analysis_asks_model(request->depth) ? share_or_make(request, key, &verdict, err)
                                                : reuse_or_make(request, key, &verdict, err);
    if (r < 0)
        return r;
    /* A reused verdict was made for a request that may not have had these secrets. */
    mask_secrets_in_json(verdict, &request->program->env);
    int64_t duration = now_us() - start;
    if (json_is_true(json_member(verdict, "cached")))
        json_object_set_new(verdict, "latency_ms", json_of_duration(duration));
    count_verdict(verdict, duration);
    *ret = verdict;
    return 0;
}
