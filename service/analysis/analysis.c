/* Verdicts. One is made from the opinions of two judges, the rules and the model, and is recorded.
 * An equal request reuses it, or shares it if it is still being made. Both happen only within one
 * owner, because `cached`, or a quick answer, would tell what another key has sent. */
#include "analysis/analysis.h"

#include <stdio.h>
#include <sys/param.h>

#include "analysis/history.h"
#include "analysis/llm/llm.h"
#include "analysis/rules/rules.h"
#include "analysis/single_flight.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/codec.h"
#include "base/ids.h"
#include "base/json.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/secret_variables.h"
#include "base/text.h"
#include "store/analyses.h"
#include "store/store.h"

METRIC(levels, .name = "cordon_analysis_levels_total", .help = "Verdicts given, by level",
       .type = METRIC_COUNTER, .label = "level", .values = level_names);
METRIC(actions, .name = "cordon_analysis_actions_total", .help = "Verdicts given, by action",
       .type = METRIC_COUNTER, .label = "action", .values = action_names);
METRIC(reuses, .name = "cordon_analysis_cached_total", .help = "Verdicts given that were reused",
       .type = METRIC_COUNTER);
METRIC(latency, .name = "cordon_analysis_duration_seconds", .help = "Time to a verdict",
       .type = METRIC_HISTOGRAM);

enum { CLAIM_POLL_MS = 100 };

static bool has_llm; /* The model's client is running. */
static _Atomic bool is_aborted;

int analysis_start(struct error *err)
{
    int r = config.llm_url ? llm_start(err) : 0;
    has_llm = config.llm_url && r >= 0;
    if (r < 0)
        return r;
    r = rules_start(err);
    if (r >= 0)
        r = history_start(err);
    if (r < 0)
        analysis_stop();
    return r;
}

void analysis_abort(void)
{
    is_aborted = true;
    if (has_llm)
        llm_abort();
}

void analysis_stop(void)
{
    history_stop();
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

/* Making a verdict */

static bool is_stricter(const struct opinion *opinion, const struct opinion *other)
{
    if (opinion->action != other->action)
        return opinion->action > other->action;
    return opinion->level > other->level;
}

/* Keeps the findings in order of severity, the highest first. */
static void insert_finding(json_t *findings, json_t *finding)
{
    int level = name_index(level_names, json_text_member(finding, "level"));
    size_t place = 0;
    while (place < json_array_size(findings) &&
           name_index(level_names, json_text_member(json_array_get(findings, place), "level")) >=
               level)
        place++;
    json_array_insert(findings, place, finding);
}

/* `other` can make `opinion` stricter, but never laxer. Its reason is used if it is the stricter
 * one, or if the two agree and `opinion` has no findings to explain itself with. */
static void raise_opinion(struct opinion *opinion, const struct opinion *other)
{
    bool defers = !is_stricter(opinion, other) && !json_array_size(opinion->findings);
    if (defers || is_stricter(other, opinion)) {
        opinion->confidence = other->confidence;
        memcpy(opinion->reason, other->reason, sizeof opinion->reason);
    }
    opinion->level = MAX(opinion->level, other->level);
    opinion->action = MAX(opinion->action, other->action);
    for (size_t i = 0; i < json_array_size(other->findings); i++)
        insert_finding(opinion->findings, json_array_get(other->findings, i));
}

/* Code that the model failed to judge must not pass for safe. */
static void raise_for_failure(struct opinion *opinion, const char *error)
{
    struct opinion floor = {
        .level = LEVEL_MEDIUM,
        .action = config.on_llm_failure == LLM_FAILURE_BLOCK ? ACTION_BLOCK : ACTION_WARN,
    };
    (void)snprintf(floor.reason, sizeof floor.reason, "The model gave no verdict: %s", error);
    raise_opinion(opinion, &floor);
}

/* Returns the verdict's `llm` member. */
static json_t *consult_model(const struct analysis_request *request, struct opinion *opinion)
{
    if (!config.llm_url)
        return json_pack("{s:s}", "status", "disabled");
    if (request->depth == ANALYSE_RULES_ONLY ||
        (request->depth == ANALYSE_BEFORE_RUN && opinion->action == ACTION_BLOCK))
        return json_pack("{s:s}", "status", "skipped");

    struct opinion models;
    json_t *report = llm_judge(request->program, request->context, &models);
    const char *error = json_text_member(report, "error");
    if (error) {
        raise_for_failure(opinion, error);
        models.confidence = 0;
    }
    raise_opinion(opinion, &models);
    json_decref(models.findings);
    return report;
}

/* What the rules made of a request. */
struct ruling {
    struct opinion opinion;
    enum validity validity;
    int64_t started_at;
    char key[SHA256_HEX_SIZE]; /* The verdict is stored under this. */
};

/* Adds the model's opinion, if the request calls for it. `ret_reusable` is false if the verdict is
 * due to a transient failure of either judge. */
static json_t *make_verdict(const struct analysis_request *request, const struct ruling *ruling,
                            int64_t created_at, bool *ret_reusable)
{
    struct opinion opinion = ruling->opinion;
    json_incref(opinion.findings);
    json_t *llm = consult_model(request, &opinion);
    *ret_reusable = ruling->validity != VALID_ONCE && !json_member(llm, "error");

    char id[ID_SIZE];
    new_id("ana", id);
    /* clang-format off */
    return json_pack("{s:s, s:s, s:s, s:s, s:s, s:f, s:o, s:o, s:o, s:b, s:o, s:o}",
                     "id", id,
                     "sha256", request->sha256,
                     "language", request->program->language->name,
                     "level", level_names[opinion.level],
                     "action", action_names[opinion.action],
                     "confidence", opinion.confidence,
                     "reason", json_of_text(opinion.reason),
                     "findings", opinion.findings,
                     "llm", llm,
                     "cached", false,
                     "latency_ms", json_of_duration(now_us() - ruling->started_at),
                     "created_at", json_of_time(created_at));
    /* clang-format on */
}

static bool has_llm_status(const json_t *verdict, const char *status)
{
    return bytes_equal(json_bytes(json_member(json_member(verdict, "llm"), "status")),
                       bytes_of(status));
}

/* Reusing and sharing verdicts */

static const char *model_part(enum analysis_depth depth)
{
    if (!config.llm_url)
        return "disabled";
    return depth == ANALYSE_RULES_ONLY ? "skipped" : llm_version();
}

/* The analysis before a run has the same key as a full one, so that /analyze followed by /execute
 * calls the model once. */
static void make_reuse_key(const struct analysis_request *request, char key[SHA256_HEX_SIZE])
{
    const struct program *program = request->program;
    const char *parts[] = {program->owner,
                           request->sha256,
                           program->language->digest,
                           program->main_file ? program->main_file : "",
                           program->compile_script ? program->compile_script : "",
                           rules_version(),
                           model_part(request->depth),
                           program->is_session_call ? "session" : ""};
    struct fingerprint fingerprint;
    fingerprint_begin(&fingerprint);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        fingerprint_add(&fingerprint, bytes_of(parts[i]));
    fingerprint_add(&fingerprint, request->context.size ? request->context : bytes_of(""));
    fingerprint_add_strings(&fingerprint, &program->compile_args);
    fingerprint_add_strings(&fingerprint, &program->network.allow);
    fingerprint_add_strings(&fingerprint, &program->network.secrets);
    fingerprint_add(&fingerprint, bytes_of(program->network.packages ? "packages" : ""));
    for (size_t i = 0; i < program->file_count; i++) {
        fingerprint_add(&fingerprint, bytes_of(program->files[i].path));
        fingerprint_add(&fingerprint, program->files[i].content);
    }
    fingerprint_end(&fingerprint, key);
}

/* An opinion that depends on the standard input, arguments or variables is keyed by what the rules
 * found there, and not by the inputs themselves. So the test cases of one program share a verdict
 * for as long as they make no difference to it, and no digest of a secret is stored. */
static void add_findings_to_key(const struct program *program, struct ruling *ruling)
{
    mask_secrets_in_json(ruling->opinion.findings, &program->env);
    auto_buffer struct buffer text = {0};
    buffer_add_text(&text, ruling->key);
    json_add_to(&text, ruling->opinion.findings, 0);
    sha256_hex(buffer_bytes(&text), ruling->key);
}

/* Takes over another request's verdict, which may be NULL, and returns it if it serves this request
 * too. A verdict for which the model was skipped does not serve a full analysis. */
static json_t *adopt(json_t *verdict, const struct analysis_request *request)
{
    if (request->depth == ANALYSE_FULLY && has_llm_status(verdict, "skipped")) {
        json_decref(verdict);
        return NULL;
    }
    if (verdict && !has_llm_status(verdict, "failed"))
        json_object_set_new(verdict, "cached", json_true());
    return verdict;
}

static int record(const struct analysis_request *request, const struct analysis_record *made,
                  struct error *err)
{
    if (request->commit)
        return analyses_add(made, err);
    /* A commit costs little beside a call to the model, and it saves the next request that call. */
    if (!analysis_asks_model(request->depth))
        analyses_add_later(made);
    else if (analyses_add(made, err) < 0)
        log_warning("an analysis was not stored: %s", err->message);
    return 0;
}

static json_t *find_stored(const struct analysis_request *request, const char *key)
{
    /* The rules alone always judge alike, so a run loses nothing by an older verdict of theirs. */
    bool must_be_newest = request->commit || analysis_asks_model(request->depth);
    return request->refresh ? NULL : adopt(analyses_find(key, must_be_newest), request);
}

static int reuse_or_make(const struct analysis_request *request, const struct ruling *ruling,
                         json_t **ret, struct error *err)
{
    /* The program's own key was tried before the rules ran. That is too early only for the model.
     */
    bool was_tried = ruling->validity != VALID_FOR_INPUTS && !analysis_asks_model(request->depth);
    json_auto_t *verdict = was_tried ? NULL : find_stored(request, ruling->key);
    if (!verdict) {
        bool is_reusable = false;
        int64_t created_at = wall_us();
        verdict = make_verdict(request, ruling, created_at, &is_reusable);
        mask_secrets_in_json(verdict, &request->program->env);
        const struct analysis_record made = {
            .id = json_text_member(verdict, "id"),
            .owner = request->program->owner,
            .sha256 = request->sha256,
            .reuse_key = is_reusable ? ruling->key : NULL,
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

/* While another replica is asking the model, this waits for its verdict. The wait ends with the
 * model's timeout, so a failing model or a dead replica costs that much once. */
static int take_turn_and_make(const struct analysis_request *request, const struct ruling *ruling,
                              json_t **ret, struct error *err)
{
    int64_t deadline = deadline_in_ms(config.llm_timeout_ms);
    int claimed = 0;
    while (store_is_shared() && !request->refresh && !is_aborted && now_us() < deadline &&
           (claimed = analyses_claim(ruling->key, config.llm_timeout_ms, err)) == 0)
        sleep_us(CLAIM_POLL_MS * INT64_C(1000));
    int r = reuse_or_make(request, ruling, ret, err);
    if (claimed > 0)
        analyses_release(ruling->key);
    return r;
}

/* The first request looks for a stored verdict only after it has joined, and finishes only after
 * its own is committed. So no equal request can arrive in between and call the model again. */
static int share_or_make(const struct analysis_request *request, const struct ruling *ruling,
                         json_t **ret, struct error *err)
{
    auto_free char *flight_key = xformat("%s%s", ruling->key, request->refresh ? " afresh" : "");
    json_t *verdict = NULL;
    struct single_flight *flight = NULL;
    while (!verdict && !(flight = single_flight_join(flight_key, &verdict)))
        verdict = adopt(verdict, request);
    if (flight) {
        int r = take_turn_and_make(request, ruling, &verdict, err);
        single_flight_finish(flight, verdict);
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
    struct ruling ruling = {.started_at = start};
    make_reuse_key(request, ruling.key);
    json_t *verdict = find_stored(request, ruling.key);
    if (!verdict) {
        ruling.validity = rules_judge(request->program, &ruling.opinion);
        if (ruling.validity != VALID_FOR_PROGRAM)
            add_findings_to_key(request->program, &ruling);
        int r = analysis_asks_model(request->depth)
                    ? share_or_make(request, &ruling, &verdict, err)
                    : reuse_or_make(request, &ruling, &verdict, err);
        json_decref(ruling.opinion.findings);
        if (r < 0)
            return r;
    }
    /* A reused verdict was made for a request that may not have had these secrets. */
    mask_secrets_in_json(verdict, &request->program->env);
    int64_t duration = now_us() - start;
    if (json_is_true(json_member(verdict, "cached")))
        json_object_set_new(verdict, "latency_ms", json_of_duration(duration));
    json_object_set_new(verdict, "owner", json_of_owner(request->program->owner));
    count_verdict(verdict, duration);
    *ret = verdict;
    return 0;
}
