#include "jobs/crew.h"

#include <sys/queue.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/thread.h"

enum { IDLE_MS = 30000 };

struct task {
    void (*run)(void *);
    void *argument;
    STAILQ_ENTRY(task) link;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t work, gone;
    STAILQ_HEAD(, task) tasks;
    size_t task_count, threads, idle;
    bool stopping;
} crew = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .work = PTHREAD_COND_INITIALIZER,
    .gone = PTHREAD_COND_INITIALIZER,
    .tasks = STAILQ_HEAD_INITIALIZER(crew.tasks),
};

/* NULL tells the thread to end. */
static struct task *next_task(void)
{
    LOCK(&crew.lock);
    while (!crew.task_count) {
        bool wanted = !crew.stopping;
        if (wanted) {
            crew.idle++;
            int64_t deadline = crew.threads > 1 ? deadline_in_ms(IDLE_MS) : NEVER;
            wanted = wait_until(&crew.work, &crew.lock, deadline) || crew.threads == 1;
            crew.idle--;
        }
        if (!wanted && !crew.task_count) {
            crew.threads--;
            (void)pthread_cond_signal(&crew.gone);
            return NULL;
        }
    }
    struct task *task = STAILQ_FIRST(&crew.tasks);
    STAILQ_REMOVE_HEAD(&crew.tasks, link);
    crew.task_count--;
    return task;
}

static void *work(__attribute__((unused)) void *nothing)
{
    for (struct task *task; (task = next_task()); free(task))
        task->run(task->argument);
    return NULL;
}

static int add_thread(struct error *err)
{
    int r = thread_start("jobs", work, NULL, NULL, err);
    if (r >= 0)
        crew.threads++;
    return r;
}

int crew_start(struct error *err)
{
    LOCK(&crew.lock);
    crew.stopping = false;
    return add_thread(err);
}

void crew_stop(void)
{
    LOCK(&crew.lock);
    crew.stopping = true;
    (void)pthread_cond_broadcast(&crew.work);
    while (crew.threads)
        (void)wait_until(&crew.gone, &crew.lock, NEVER);
}

void crew_assign(void (*run)(void *), void *argument)
{
    struct task *task = NEW(struct task);
    *task = (struct task){run, argument};

    LOCK(&crew.lock);
    STAILQ_INSERT_TAIL(&crew.tasks, task, link);
    struct error err;
    if (++crew.task_count <= crew.idle)
        (void)pthread_cond_signal(&crew.work);
    else if (add_thread(&err) < 0)
        log_warning("%s", err.message);
}
