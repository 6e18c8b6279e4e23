#include "jobs/thread_pool.h"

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
} pool = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .work = PTHREAD_COND_INITIALIZER,
    .gone = PTHREAD_COND_INITIALIZER,
    .tasks = STAILQ_HEAD_INITIALIZER(pool.tasks),
};

static _Thread_local bool is_about_to_return;
static _Thread_local struct task *own_next_task;

/* Returns NULL when the thread should end. */
static struct task *next_task(void)
{
    is_about_to_return = false;
    if (own_next_task)
        return TAKE(own_next_task);
    LOCK(&pool.lock);
    while (!pool.task_count) {
        bool wanted = !pool.stopping;
        if (wanted) {
            pool.idle++;
            int64_t deadline = pool.threads > 1 ? deadline_in_ms(IDLE_MS) : NEVER;
            wanted = wait_until(&pool.work, &pool.lock, deadline) || pool.threads == 1;
            pool.idle--;
        }
        if (!wanted && !pool.task_count) {
            pool.threads--;
            (void)pthread_cond_signal(&pool.gone);
            return NULL;
        }
    }
    struct task *task = STAILQ_FIRST(&pool.tasks);
    STAILQ_REMOVE_HEAD(&pool.tasks, link);
    pool.task_count--;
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
        pool.threads++;
    return r;
}

int thread_pool_start(struct error *err)
{
    LOCK(&pool.lock);
    pool.stopping = false;
    return add_thread(err);
}

void thread_pool_stop(void)
{
    LOCK(&pool.lock);
    pool.stopping = true;
    (void)pthread_cond_broadcast(&pool.work);
    while (pool.threads)
        (void)wait_until(&pool.gone, &pool.lock, NEVER);
}

void thread_pool_expect_return(void)
{
    is_about_to_return = true;
}

void thread_pool_run(void (*run)(void *), void *argument)
{
    struct task *task = NEW(struct task);
    *task = (struct task){run, argument};
    if (is_about_to_return && !own_next_task) {
        own_next_task = task;
        return;
    }

    LOCK(&pool.lock);
    STAILQ_INSERT_TAIL(&pool.tasks, task, link);
    struct error err;
    if (++pool.task_count <= pool.idle)
        (void)pthread_cond_signal(&pool.work);
    else if (add_thread(&err) < 0)
        log_warning("%s", err.message);
}
