#include "jobs/analysis_step.h"

#include "analysis/analysis.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/log.h"

static const enum analysis_depth depths[] = {
    [ANALYSIS_ENFORCE] = ANALYSE_BEFORE_RUN,
    [ANALYSIS_RULES] = ANALYSE_RULES_ONLY,
    [ANALYSIS_ADVISE] = ANALYSE_FULLY,
};

bool analysis_step_is_background(const struct job *job)
{
    return job->analysis == ANALYSIS_ADVISE ||
           (job->analysis != ANALYSIS_OFF && analysis_asks_model(depths[job->analysis]));
}

void analysis_step_run(struct job *job)
{
    struct error err;
    struct job_request *request = NULL;
    if (job_borrow_request(job, &request, &err) < 0)
        return; /* It was cancelled meanwhile. */
    const struct analysis_request question = {
        .program = &request->program,
        .sha256 = request->sha256,
        .context = request->context,
        .depth = depths[job->analysis],
    };
    json_t *verdict = NULL;
    if (analysis_judge(&question, &verdict, &err) < 0)
        log_error("cannot judge %s: %s", job->id, err.message);
    job_return_request(job);

    LOCK(&job->lock);
    job->verdict = verdict;
}

bool analysis_step_blocks(struct job *job)
{
    if (job->analysis == ANALYSIS_ADVISE || job->analysis == ANALYSIS_OFF)
        return false;
    if (!job->verdict)
        outcome_fail(&job->outcome, STATUS_INTERRUPTED,
                     "The code could not be analysed, so nothing ran.");
    else if (analysis_blocks(job->verdict))
        outcome_fail(&job->outcome, STATUS_BLOCKED, "The analysis blocked this code: %s",
                     json_bytes(json_object_get(job->verdict, "reason")).data);
    else
        return false;
    return true;
}
