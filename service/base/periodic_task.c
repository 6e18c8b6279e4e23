#include "base/periodic_task.h"

#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"

/* Returns false when it is time to stop. */
static bool await_round(struct periodic_task *task, int64_t due)
{
    LOCK(&task->mutex);
    task->is_asleep = true;
    while (task->is_running && !task->is_woken && now_us() < due)
        (void)wait_until(&task->changed, &task->mutex, due);
    task->is_asleep = false;

    int64_t delay_end = deadline_in_ms(task->delay_ms);
    while (task->is_running && now_us() < delay_end)
        (void)wait_until(&task->changed, &task->mutex, delay_end);
    return task->is_running;
}

static void *run_rounds(void *argument)
{
    struct periodic_task *task = argument;
    for (int64_t due = 0; await_round(task, due);)
        due = task->round(atomic_exchange(&task->is_woken, false));
    return NULL;
}

int periodic_task_start(struct periodic_task *task, struct error *err)
{
    LOCK(&task->mutex);
    int r = thread_start(task->name, run_rounds, task, &task->thread, err);
    task->is_running = r >= 0;
    return r;
}

void periodic_task_wake(struct periodic_task *task)
{
    if (atomic_exchange(&task->is_woken, true))
        return;
    LOCK(&task->mutex);
    if (task->is_asleep)
        (void)pthread_cond_signal(&task->changed);
}

void periodic_task_stop(struct periodic_task *task)
{
    {
        LOCK(&task->mutex);
        if (!task->is_running)
            return;
        task->is_running = false;
        (void)pthread_cond_signal(&task->changed);
    }
    (void)pthread_join(task->thread, NULL);
}
