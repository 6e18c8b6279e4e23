/* Lists jobs, by merging the live ones with the stored ones. */
#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/json.h"
#include "base/text.h"
#include "jobs/summary.h"
#include "store/store.h"

struct query {
    struct job_search search;
    unsigned statuses;
};

static bool allows(const char *wanted, const char *actual)
{
    return !wanted || (actual && !strcmp(wanted, actual));
}

static bool allows_status(const struct query *query, int status)
{
    return !query->statuses || (query->statuses & 1U << status);
}

static bool is_wanted(const struct job *job, const void *context)
{
    const struct query *query = context;
    const struct job_search *search = &query->search;
    /* A job is stored before its `passed` is shown, so the store finds all that have one. */
    return !search->passed && job->number < search->before && allows_status(query, job->status) &&
           job->updated_at > search->updated_after && allows(search->owner, job->caller.owner) &&
           allows(search->sha256, job->sha256) && allows(search->short_id, short_id_of(job->id)) &&
           allows(search->session_id, json_string_value(job->session_id)) &&
           metadata_matches(job->metadata, search->metadata);
}

/* Returns NULL if the job's status has changed since it was chosen, and no longer matches. */
static json_t *summary_if_wanted(const struct query *query, struct job *job)
{
    LOCK(&job->lock);
    return allows_status(query, job->status) ? summary_now(job) : NULL;
}

static size_t find_live(const struct query *query, struct listed_job *found, size_t max)
{
    auto_free struct job **jobs = xcalloc(max, sizeof(struct job *));
    size_t count = registry_select(is_wanted, query, jobs, max), bytes = 0;
    for (size_t i = 0; i < count; i++) {
        auto_job struct job *job = jobs[i];
        bool is_full = bytes >= PAGE_FULL_BYTES;
        json_t *summary = is_full ? NULL : summary_if_wanted(query, job);
        bytes += summary ? json_dumpb(summary, NULL, 0, JSON_COMPACT) : 0;
        found[i] = (struct listed_job){job->number, summary, is_full, .is_live = summary != NULL};
    }
    return count;
}

static int find_stored(const struct query *query, struct listed_job *found, size_t max,
                       struct error *err)
{
    const char *statuses[STATUS_COUNT + 1] = {0};
    /* In a shared store, the unfinished rows may be those of other replicas. */
    int first = store_is_shared() ? STATUS_QUEUED : STATUS_SUCCEEDED;
    for (int status = first, count = 0; status < STATUS_COUNT; status++)
        if (allows_status(query, status))
            statuses[count++] = status_names[status];
    struct job_search search = query->search;
    search.statuses = query->statuses ? statuses : NULL;
    int count = statuses[0] ? store_jobs_search(&search, found, max, err) : 0;
    for (int i = 0; i < count; i++) {
        summary_complete(found[i].summary);
        if (found[i].summary && !json_member(found[i].summary, "finished_at"))
            summary_update_wait(found[i].summary, job_clock());
    }
    return count;
}

int jobs_list(const struct caller *caller, const struct job_filter *filter, struct page page,
              json_t **ret, struct error *err)
{
    struct query query = {
        .search = {.owner = caller->role == ROLE_ADMIN ? NULL : caller->owner,
                   .sha256 = filter->sha256,
                   .session_id = filter->session_id,
                   .short_id = filter->short_id,
                   .metadata = filter->metadata,
                   .passed = filter->passed,
                   .updated_after = filter->updated_after},
        .statuses = filter->statuses,
    };
    int r = job_search_continue(&query.search, &page, err);
    if (r < 0)
        return r;

    /* Live jobs are read first. A job leaves the registry only after it is stored, so none is
     * missed. */
    size_t max = (size_t)page.limit + 1;
    auto_free struct listed_job *found = xcalloc(2 * max, sizeof *found);
    size_t count = find_live(&query, found, max);
    r = find_stored(&query, found + count, max, err);
    if (r >= 0) {
        count += (size_t)r;
        *ret = page_of_jobs(found, count, page.limit);
    }
    for (size_t i = 0; i < count; i++)
        json_decref(found[i].summary);
    return r < 0 ? r : 0;
}
