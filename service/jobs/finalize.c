#include "jobs/finalize.h"

#include "analysis/analysis.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "jobs/artifacts.h"
#include "jobs/summary.h"

void finalize_prepare(struct job *job)
{
    json_t *verdict = NULL;
    {
        LOCK(&job->lock);
        job->finished_at = wall_us();
        job->summary = summary_at_end(job);
        job->layout = artifacts_layout(job);
        verdict = job->verdict;
    }
    artifacts_pack(job);
    if (verdict)
        analysis_note_denials(verdict, &job->outcome.denials);
}

static void show_end(struct job *job, bool stored)
{
    LOCK(&job->lock);
    job->ended = true;
    job->unstored = !stored;
    job->status = job->outcome.status;
    job->updated_at = job->finished_at;
    outcome_free(&job->so_far);
    if (stored) {
        buffer_free(&job->artifacts[ARTIFACT_DOWNLOAD]);
        artifacts_count(job);
    }
    job_announce(job);
}

void finalize_publish(struct job *job)
{
    job_return_request(job);
    show_end(job, true);
    registry_remove(job);
}

void finalize_publish_unstored(struct job *job)
{
    /* Its output counts as a request body does, so that new work is refused before such jobs can
     * fill the memory. */
    int64_t bytes = artifacts_size(job);
    budget_take(&body_budget, bytes);
    {
        LOCK(&job->lock);
        job->held_bytes += bytes;
    }
    show_end(job, false);
}
