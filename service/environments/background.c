#include "environments/background.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"

struct task {
    void (*work)(void *argument);
    void *argument;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;
static int unfinished;

static void count_tasks(int change)
{
    LOCK(&lock);
    unfinished += change;
    (void)pthread_cond_broadcast(&finished);
}

static void *carry_out(void *argument)
{
    struct task *task = argument;
    task->work(task->argument);
    free(task);
    count_tasks(-1);
    return NULL;
}

void background_run(const char *name, void (*work)(void *argument), void *argument)
{
    struct task *task = NEW(struct task);
    *task = (struct task){work, argument};
    count_tasks(1);
    struct error err;
    if (thread_start(name, carry_out, task, NULL, &err) < 0)
        (void)carry_out(task);
}

void background_wait(void)
{
    LOCK(&lock);
    while (unfinished)
        (void)wait_until(&finished, &lock, NEVER);
}
