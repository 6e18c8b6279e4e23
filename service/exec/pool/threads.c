#include "exec/pool/threads.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/limits.h"
#include "base/thread.h"
#include "sandbox/sandbox.h"

enum { MAX_THREADS = 32, WAITING_PER_THREAD = 8, MAX_WAITING = MAX_THREADS * WAITING_PER_THREAD };

/* Tasks are added as a run starts and ends. Waiting for longer than a short run takes keeps them
 * from competing with it, and with its answer, for a core and its caches. More than one run's
 * tasks mean that runs come back to back, and then none waits. */
enum { DELAY_US = 5000, TASKS_PER_RUN = 2 };

/* What used sandboxes left for later ones is freed after this long without a task. */
enum { KEEP_RECYCLED_MS = 1000 };

struct task {
    void (*run)(void *argument);
    void *argument;
    int64_t due;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t added = PTHREAD_COND_INITIALIZER;
static struct task waiting[MAX_WAITING];
static size_t first, count;
static pthread_t threads[MAX_THREADS];
static size_t thread_count;
static bool stopping;
static int64_t drop_at = NEVER;

static void drop_recycled(__attribute__((unused)) void *unused)
{
    sandboxes_drop_recycled();
}

/* `ret` holds the task that this thread ran last. */
static bool take_task(struct task *ret)
{
    LOCK(&lock);
    if (ret->run && ret->run != drop_recycled)
        drop_at = deadline_in_ms(KEEP_RECYCLED_MS);
    while (!stopping && (!count || waiting[first].due > now_us())) {
        if (!count && drop_at <= now_us()) {
            drop_at = NEVER;
            *ret = (struct task){drop_recycled};
            return true;
        }
        (void)wait_until(&added, &lock, count ? waiting[first].due : drop_at);
    }
    if (!count)
        return false;
    *ret = waiting[first];
    first = (first + 1) % MAX_WAITING;
    if (--count)
        (void)pthread_cond_signal(&added);
    return true;
}

static void *work(__attribute__((unused)) void *unused)
{
    for (struct task task = {0}; take_task(&task);)
        task.run(task.argument);
    return NULL;
}

int pool_threads_start(struct error *err)
{
    LOCK(&lock);
    stopping = false;
    for (; thread_count < MIN((size_t)core_count() + 1, MAX_THREADS); thread_count++) {
        int r = thread_start("pool", work, NULL, &threads[thread_count], err);
        if (r < 0)
            return r;
    }
    return 0;
}

void pool_threads_stop(void)
{
    size_t started = 0;
    {
        LOCK(&lock);
        stopping = true;
        started = thread_count;
        thread_count = 0;
        (void)pthread_cond_broadcast(&added);
    }
    for (size_t i = 0; i < started; i++)
        (void)pthread_join(threads[i], NULL);
}

bool pool_threads_add(void (*task)(void *argument), void *argument)
{
    LOCK(&lock);
    if (count >= thread_count * WAITING_PER_THREAD)
        return false;
    waiting[(first + count++) % MAX_WAITING] = (struct task){task, argument, now_us() + DELAY_US};
    for (size_t i = 0; count > TASKS_PER_RUN && i < count; i++)
        waiting[(first + i) % MAX_WAITING].due = 0;
    /* Otherwise a thread is already waiting for the first to become due. */
    if (count == 1 || count > TASKS_PER_RUN)
        (void)pthread_cond_signal(&added);
    return true;
}
