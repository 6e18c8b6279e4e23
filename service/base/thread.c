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
    struct task_group *group;
    void (*work)(void *argument);
    void *argument;
};

/* All groups share these, so that a group needs no setting up, and can be freed after its wait. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t finished = PTHREAD_COND_INITIALIZER;

static void count_tasks(struct task_group *group, int change)
{
    LOCK(&lock);
    group->unfinished += change;
    (void)pthread_cond_broadcast(&finished);
}

static void *run_task(void *argument)
{
    struct task task = *(struct task *)argument;
    free(argument);
    task.work(task.argument);
    count_tasks(task.group, -1);
    return NULL;
}

bool task_group_start(struct task_group *group, const char *name, void (*work)(void *argument),
                      void *argument)
{
    struct task *task = NEW(struct task);
    *task = (struct task){group, work, argument};
    count_tasks(group, 1);
    struct error err;
    if (thread_start(name, run_task, task, NULL, &err) >= 0)
        return true;
    free(task);
    count_tasks(group, -1);
    return false;
}

void task_group_run(struct task_group *group, const char *name, void (*work)(void *argument),
                    void *argument)
{
    count_tasks(group, 1);
    if (!task_group_start(group, name, work, argument))
        work(argument);
    count_tasks(group, -1);
}

void task_group_wait(struct task_group *group)
{
    LOCK(&lock);
    while (group->unfinished)
        (void)wait_until(&finished, &lock, NEVER);
}

static struct task_group background;

void background_run(const char *name, void (*work)(void *argument), void *argument)
{
    task_group_run(&background, name, work, argument);
}

void background_wait(void)
{
    task_group_wait(&background);
}
