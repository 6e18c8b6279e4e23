#include "analysis/act_judge.h"

#include "analysis/rules/runtime.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/metrics.h"
#include "base/secret_variables.h"

enum { MAX_FINDINGS_OF_A_RUN = 16 };

static const char *const result_names[] = {"allowed", "recorded", "stopped", NULL};
METRIC(acts, .name = "cordon_acts_total", .help = "Acts that were judged at run time, by result.",
       .type = METRIC_COUNTER, .label = "result", .values = result_names);

static bool is_part_of_secret(const char *text, const struct strings *env)
{
    for (size_t i = 0; *text && i < env->count; i++) {
        size_t size = strcspn(env->items[i], "=");
        auto_free char *name = xmemdup(env->items[i], size);
        if (is_secret_variable(name) && strstr(env->items[i] + size, text))
            return true;
    }
    return false;
}

/* A secret may be a whole command, of which a message quotes one word. Returns a text to free(). */
static char *without_secrets(const char *message, const struct strings *env)
{
    const char *start = strchr(message, '\''), *end = start ? strchr(start + 1, '\'') : NULL;
    auto_free char *subject = end ? xmemdup(start + 1, (size_t)(end - start - 1)) : NULL;
    if (subject && is_part_of_secret(subject, env))
        return xformat("%.*s'****%s", (int)(start - message), message, end);
    return mask_secrets(message, env);
}

static void keep(struct act_judge *judge, json_t *finding)
{
    if (!judge->findings)
        judge->findings = json_array();
    for (size_t i = 0; i < json_array_size(judge->findings); i++)
        if (json_equal(json_array_get(judge->findings, i), finding))
            return;
    if (json_array_size(judge->findings) < MAX_FINDINGS_OF_A_RUN)
        (void)json_array_append(judge->findings, finding);
}

char *act_judge_consider(struct act_judge *judge, const struct begun_act *act,
                         const struct strings *env)
{
    if (!judge->state)
        judge->state = runtime_state_new(judge->program);
    json_auto_t *finding = rules_judge_begun(judge->state, act, judge->verdict);
    metric_add(&acts, finding ? 1 + judge->stops : 0, 1);
    if (!finding)
        return NULL;
    auto_free char *message = without_secrets(json_text_member(finding, "message"), env);
    (void)json_object_set_new(finding, "message", json_of_text(message));
    (void)json_object_set_new(finding, "line", json_null());
    (void)json_object_set_new(finding, "source", json_string("runtime"));
    keep(judge, finding);
    return judge->stops ? TAKE(message) : NULL;
}

void act_judge_free(struct act_judge *judge)
{
    runtime_state_free(judge->state);
    json_decref(judge->findings);
}
