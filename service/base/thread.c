#include "base/thread.h"

#include <sys/prctl.h>

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"

struct start {
    const char *name;
    void *(*run)(void *);
    void *argument;
};

static void *name_and_run(void *argument)
{
    struct start start = *(struct start *)argument;
    free(argument);
    (void)prctl(PR_SET_NAME, start.name);
    return start.run(start.argument);
}

int thread_start(const char *name, void *(*run)(void *), void *argument, pthread_t *ret,
                 struct error *err)
{
    struct start *start = NEW(struct start);
    *start = (struct start){name, run, argument};
    pthread_t thread;
    int errnum = pthread_create(&thread, NULL, name_and_run, start);
    if (errnum) {
        free(start);
        return fail(err, errnum, "cannot start the %s thread: %m", name);
    }
    if (ret)
        *ret = thread;
    else
        (void)pthread_detach(thread);
    return 0;
}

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

static void *run_task(void *argument)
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
    if (thread_start(name, run_task, task, NULL, &err) < 0)
        (void)run_task(task);
}

void background_wait(void)
{
    LOCK(&lock);
    while (unfinished)
        (void)wait_until(&finished, &lock, NEVER);
}
