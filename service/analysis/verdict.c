#include "analysis/verdict.h"

#include <stdio.h>
#include <sys/param.h>

#include "analysis/llm/llm.h"
#include "analysis/rules/rules.h"
#include "base/clock.h"
#include "base/ids.h"
#include "base/json.h"
#include "base/text.h"

static bool is_stricter(const struct opinion *opinion, const struct opinion *other)
{
    if (opinion->action != other->action)
        return opinion->action > other->action;
    return opinion->level > other->level;
}

/* Keeps the findings gravest first. */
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

/* `other` can raise `opinion`, and never lower it. Where it does, its reason stands too, and so it
 * does where the two agree and `opinion` has found nothing. */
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

/* A failure is never "safe". */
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
        (request->depth == ANALYSE_AS_GATE && opinion->action == ACTION_BLOCK))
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

json_t *verdict_make(const struct analysis_request *request, int64_t created_at, bool *ret_reusable)
{
    int64_t start = now_us();
    struct opinion opinion;
    bool is_sound = rules_judge(request->program, &opinion);
    json_t *llm = consult_model(request, &opinion);
    *ret_reusable = is_sound && !json_member(llm, "error");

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
                     "latency_ms", json_of_duration(now_us() - start),
                     "created_at", json_of_time(created_at));
    /* clang-format on */
}

bool verdict_has_llm_status(const json_t *verdict, const char *status)
{
    return bytes_equal(json_bytes(json_member(json_member(verdict, "llm"), "status")),
                       bytes_of(status));
}
