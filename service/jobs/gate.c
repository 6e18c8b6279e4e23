#include "jobs/gate.h"

#include "analysis/analysis.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/log.h"
#include "jobs/crew.h"
#include "jobs/scheduler.h"

/* Counted by key, so that one key's backlog delays no other's verdicts. */
enum { MOST_JUDGED_PER_KEY = 64 };

static const enum analysis_depth depths[] = {
    [ANALYSIS_ENFORCE] = ANALYSE_AS_GATE,
    [ANALYSIS_RULES] = ANALYSE_RULES_ONLY,
    [ANALYSIS_ADVISE] = ANALYSE_FULLY,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct job_list being_judged = TAILQ_HEAD_INITIALIZER(being_judged);
static struct job_list backlog = TAILQ_HEAD_INITIALIZER(backlog);

bool gate_judges_aside(const struct job *job)
{
    return job->analysis == ANALYSIS_ADVISE ||
           (job->analysis != ANALYSIS_OFF && analysis_asks_model(depths[job->analysis]));
}

static void judge(struct job *job)
{
    struct error err;
    struct job_request *request = NULL;
    if (job_borrow_request(job, &request, &err) < 0)
        return;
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

void gate_judge_here(struct job *job)
{
    if (job->analysis != ANALYSIS_OFF && !gate_judges_aside(job) && !job->verdict)
        judge(job);
}

static bool same_key(const struct job *one, const struct job *other)
{
    return !strcmp(one->caller.owner, other->caller.owner);
}

/* Passes the place of a job that has been judged to the next of its key, if there is one. */
static struct job *next_after(struct job *judged)
{
    LOCK(&lock);
    TAILQ_REMOVE(&being_judged, judged, in_gate);
    struct job *next = TAILQ_FIRST(&backlog);
    while (next && !same_key(next, judged))
        next = TAILQ_NEXT(next, in_gate);
    if (next) {
        TAILQ_REMOVE(&backlog, next, in_gate);
        TAILQ_INSERT_TAIL(&being_judged, next, in_gate);
    }
    return next;
}

static void judge_aside(void *first)
{
    for (struct job *job = first, *next; job; job = next) {
        judge(job);
        scheduler_judged(job);
        next = next_after(job);
        job_release(job);
    }
}

void gate_ask(struct job *job)
{
    job_retain(job);
    size_t count = 0;
    {
        LOCK(&lock);
        struct job *other = TAILQ_FIRST(&being_judged);
        for (; other; other = TAILQ_NEXT(other, in_gate))
            count += same_key(job, other);
        struct job_list *list = count < MOST_JUDGED_PER_KEY ? &being_judged : &backlog;
        TAILQ_INSERT_TAIL(list, job, in_gate);
    }
    if (count < MOST_JUDGED_PER_KEY)
        crew_assign(judge_aside, job);
}

bool gate_stops(struct job *job)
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
