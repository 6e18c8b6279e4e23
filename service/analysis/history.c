/* Past verdicts: adding what their runs were refused, listing them, and deleting old ones. */
#include "analysis/history.h"

#include "analysis/analysis.h"
#include "analysis/findings.h"
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/config.h"
#include "base/json.h"
#include "base/log.h"
#include "base/periodic_task.h"
#include "store/analyses.h"
#include "store/store.h"

static const struct denial_kind {
    const char *name, *rule;
    enum category category;
    const char *attempt;
} denial_kinds[] = {
    {"network", "denied-network", CATEGORY_NETWORK, "to reach"},
    {"filesystem", "denied-filesystem", CATEGORY_FILESYSTEM, "to write"},
    {"processes", "denied-processes", CATEGORY_RESOURCE_ABUSE, "to pass its process limit:"},
    {"syscall", "denied-syscall", CATEGORY_EVASION, "the system call"},
};

static json_t *finding_of(const struct denial_kind *kind, const char *target)
{
    auto_free char *message = xformat("A run tried %s %s, and was refused.", kind->attempt, target);
    return json_pack("{s:s, s:s, s:s, s:n, s:o, s:s}", "rule", kind->rule, "category",
                     category_names[kind->category], "level", level_names[LEVEL_LOW], "line",
                     "message", json_of_text(message), "source", "runtime");
}

void analysis_note_denials(const json_t *verdict, const struct denials *denials)
{
    const char *id = json_text_member(verdict, "id");
    if (!id || !denials->count)
        return;
    json_t *findings = json_array();
    for (size_t i = 0; i < denials->count; i++) {
        const struct counted_denial *denial = &denials->items[i];
        for (size_t kind = 0; kind < COUNT_OF(denial_kinds); kind++)
            if (!strcmp(denial->kind, denial_kinds[kind].name))
                json_array_append_new(findings, finding_of(&denial_kinds[kind], denial->target));
    }
    analyses_add_runtime_findings(id, findings);
}

void analysis_note_acts(const json_t *verdict, json_t *findings)
{
    const char *id = json_text_member(verdict, "id");
    if (id && findings)
        analyses_add_runtime_findings(id, findings);
    else
        json_decref(findings);
}

int analysis_list(const struct caller *caller, const char *sha256, struct page page, json_t **ret,
                  struct error *err)
{
    return analyses_list(caller->role == ROLE_ADMIN ? NULL : caller->owner, sha256, &page, ret,
                         err);
}

/* A backlog is cleared in steps, with room for requests between them. */
enum { STEP_PAUSE_MS = 5, SWEEP_INTERVAL_MS = 10 * 60 * 1000 };

static int64_t expire_some(__attribute__((unused)) bool was_woken)
{
    struct error err;
    int deleted = analyses_expire(store_cutoff(config.retain_analyses_days), &err);
    if (deleted < 0)
        log_warning("cannot delete old analyses: %s", err.message);
    return deleted > 0 ? 0 : deadline_in_ms(SWEEP_INTERVAL_MS);
}

static struct periodic_task expiry = PERIODIC_TASK("analysis-expiry", expire_some, STEP_PAUSE_MS);

int history_start(struct error *err)
{
    return config.retain_analyses_days ? periodic_task_start(&expiry, err) : 0;
}

void history_stop(void)
{
    periodic_task_stop(&expiry);
}
