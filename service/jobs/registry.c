#include "jobs/registry.h"

#include "base/cleanup.h"

enum { BUCKETS = 4093 };

LIST_HEAD(bucket, job);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct job_list newest_first = TAILQ_HEAD_INITIALIZER(newest_first);
static struct bucket buckets[BUCKETS];

static struct bucket *bucket_of(int64_t number)
{
    return &buckets[(uint64_t)number % BUCKETS];
}

void registry_add(struct job *job)
{
    job_retain(job);
    LOCK(&lock);
    LIST_INSERT_HEAD(bucket_of(job->number), job, in_bucket);
    /* Jobs arrive nearly in order, so this is a step or two. */
    struct job *older = TAILQ_FIRST(&newest_first);
    while (older && older->number > job->number)
        older = TAILQ_NEXT(older, in_registry);
    if (older)
        TAILQ_INSERT_BEFORE(older, job, in_registry);
    else
        TAILQ_INSERT_TAIL(&newest_first, job, in_registry);
}

void registry_remove(struct job *job)
{
    {
        LOCK(&lock);
        LIST_REMOVE(job, in_bucket);
        TAILQ_REMOVE(&newest_first, job, in_registry);
    }
    job_release(job);
}

void registry_clear(void)
{
    while (!TAILQ_EMPTY(&newest_first))
        registry_remove(TAILQ_FIRST(&newest_first));
}

struct job *registry_find(int64_t number)
{
    LOCK(&lock);
    struct job *job = LIST_FIRST(bucket_of(number));
    while (job && job->number != number)
        job = LIST_NEXT(job, in_bucket);
    return job ? job_retain(job) : NULL;
}

size_t registry_select(bool (*wanted)(const struct job *job, const void *context),
                       const void *context, struct job **found, size_t most)
{
    LOCK(&lock);
    size_t count = 0;
    struct job *job = TAILQ_FIRST(&newest_first);
    for (; job && count < most; job = TAILQ_NEXT(job, in_registry))
        if (wanted(job, context))
            found[count++] = job_retain(job);
    return count;
}
