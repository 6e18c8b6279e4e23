#include "jobs/shared/follow.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/json.h"
#include "jobs/locate.h"
#include "jobs/summary.h"
#include "nodes/nodes.h"
#include "store/notifications.h"
#include "store/queue.h"

/* A notification can be lost, so the row is also read this often. */
enum { REREAD_MS = 2000, REWATCH_MS = 20, CHANNELS = 251 };

/* The jobs that share a channel are all read again when one of them changes. */
static struct channel {
    uint64_t changes;
    pthread_cond_t changed;
} channels[CHANNELS] = {[0 ... CHANNELS - 1] = {.changed = PTHREAD_COND_INITIALIZER}};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* It also guards each `following`. */
static bool has_stopped;

static struct channel *channel_of(int64_t number)
{
    return &channels[(uint64_t)number % CHANNELS];
}

static void on_notified(const char *number)
{
    LOCK(&lock);
    struct channel *first = number ? channel_of(strtoll(number, NULL, 10)) : channels;
    for (size_t i = 0; i < (number ? 1 : CHANNELS); i++) {
        first[i].changes++;
        (void)pthread_cond_broadcast(&first[i].changed);
    }
}

static struct subscription subscription = {JOB_TOPIC, on_notified};

void follow_start(void)
{
    has_stopped = false;
    notifications_subscribe(&subscription);
}

void follow_stop(void)
{
    notifications_unsubscribe(&subscription);
    {
        LOCK(&lock);
        has_stopped = true;
    }
    on_notified(NULL);
}

void follow_begin(struct job *job)
{
    LOCK(&job->lock);
    json_decref(job->summary);
    json_decref(TAKE(job->layout));
    job->summary = summary_of_unheld(job);
    for (int artifact = 0; artifact < ARTIFACT_COUNT; artifact++)
        buffer_free(&job->artifacts[artifact]);
    job->unstored = false;
    job->is_elsewhere = true;
    job_announce(job);
}

bool follow_was_cut_short(struct job *job)
{
    if (!job->is_elsewhere)
        return false;
    LOCK(&job->lock);
    return job->left_for_restart && !job->ended;
}

static void show_row(struct job *job, struct stored_job *stored)
{
    LOCK(&job->lock);
    if (job->ended)
        return;
    json_decref(job->summary);
    job->summary = TAKE(stored->summary);
    job->layout = TAKE(stored->layout);
    outcome_free(&job->outcome);
    outcome_init(&job->outcome);
    summary_read(job);
    job->status = job->outcome.status;
    job->ended = job->is_unloaded = job->layout != NULL;
}

static bool is_running_somewhere(const struct job *job)
{
    auto_job struct job *live = registry_find(job->number);
    struct peer peer;
    struct error ignored;
    return live ? live->status == STATUS_RUNNING || job->status == STATUS_RUNNING
                : job->status == STATUS_RUNNING && jobs_locate(job->id, &peer, &ignored) > 0;
}

/* While the database is away, the handle stays as it was. */
static void read_again(struct job *job)
{
    auto_stored_job struct stored_job stored = {0};
    struct error err;
    int r = store_job_read(job->number, &stored, &err);
    if (r >= 0)
        show_row(job, &stored);
    else if (err.kind == ERROR_NOT_FOUND)
        job->is_gone = true;
    if (r >= 0 && job->reports_moves && is_running_somewhere(job))
        job->has_moved = true;
}

static bool has_ended(struct job *job)
{
    LOCK(&job->lock);
    return job->ended;
}

enum cue { CUE_READ, CUE_DEADLINE, CUE_STOP };

static enum cue await_cue(struct job *job, int64_t deadline)
{
    struct channel *channel = channel_of(job->number);
    LOCK(&lock);
    for (;;) {
        if (has_stopped)
            return CUE_STOP;
        if (now_us() >= deadline)
            return CUE_DEADLINE;
        if (job->following.changes != channel->changes || now_us() >= job->following.read_at)
            break;
        (void)wait_until(&channel->changed, &lock, MIN(deadline, job->following.read_at));
    }
    job->following.changes = channel->changes;
    job->following.read_at = deadline_in_ms(REREAD_MS);
    return CUE_READ;
}

static void watch(struct job *job)
{
    struct error ignored;
    int r = store_queue_watch(job->number, &ignored);
    job->is_watched = r > 0;
    LOCK(&lock);
    if (r == 0)
        job->following.read_at = deadline_in_ms(REWATCH_MS);
}

static bool follow(struct job *job, int64_t deadline)
{
    while (!has_ended(job)) {
        if (job->is_gone || job->has_moved)
            return false;
        enum cue cue = await_cue(job, deadline);
        if (cue == CUE_STOP) {
            LOCK(&job->lock);
            job->left_for_restart = true;
        }
        if (cue != CUE_READ)
            return false;
        if (!job->is_watched)
            watch(job);
        read_again(job);
    }
    return true;
}

bool job_wait(struct job *job, int64_t deadline)
{
    return job_wait_here(job, deadline) || (job->is_elsewhere && follow(job, deadline));
}

void job_report_moves(struct job *job)
{
    job->reports_moves = true;
    if (job->is_elsewhere && is_running_somewhere(job))
        job->has_moved = true;
}
