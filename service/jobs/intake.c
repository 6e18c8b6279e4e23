#include "jobs/intake.h"

#include "base/metrics.h"
#include "jobs/gate.h"
#include "jobs/records.h"
#include "jobs/registry.h"
#include "jobs/scheduler.h"
#include "store/store.h"

static const char *const refusal_names[] = {"busy", "unavailable", NULL};
METRIC(refusals, .name = "cordon_submissions_refused_total", .type = METRIC_COUNTER,
       .help = "Valid jobs and batches that were turned away.", .label = "code",
       .values = refusal_names);

void intake_queue(struct lane *lane, struct job *const *jobs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        registry_add(jobs[i]);
    /* Its caller has nothing else to do, and if it is blocked, need not wait for a worker. */
    if (jobs[0]->run_by_caller)
        gate_judge_here(jobs[0]);
    scheduler_enqueue(lane, jobs, count);
}

static int admit_and_save(struct job *const *jobs, size_t count, const struct claim *claim,
                          struct lane **ret, struct error *err)
{
    if (!store_is_writable())
        return refuse(err, ERROR_UNAVAILABLE,
                      "the data directory cannot be written, so no job can be kept; "
                      "jobs are taken again as soon as there is room");
    struct lane *lane = NULL;
    int r = scheduler_admit(jobs[0], count, &lane, err);
    if (r < 0)
        return r;
    r = records_save_submission(jobs, count, claim, err);
    if (r < 0)
        scheduler_revoke(lane);
    else
        *ret = lane;
    return r;
}

int intake_accept(struct job *const *jobs, size_t count, const struct claim *claim,
                  struct error *err)
{
    for (size_t i = 0; i < count; i++)
        jobs[i]->durable = jobs[i]->async || claim->key;
    struct lane *lane = NULL;
    int r = admit_and_save(jobs, count, claim, &lane, err);
    if (r < 0) {
        metric_add(&refusals, err->kind != ERROR_BUSY, 1);
        return r;
    }
    intake_queue(lane, jobs, count);
    return 0;
}
