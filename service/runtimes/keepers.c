#include "runtimes/keepers.h"

#include <sys/param.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/limits.h"
#include "base/thread.h"

enum {
    MOST_KEEPERS = 32,
    WAITING_PER_KEEPER = 8,
    MOST_WAITING = MOST_KEEPERS * WAITING_PER_KEEPER
};

/* Errands are added as a run starts and ends. Waiting for longer than a short run takes keeps them
 * from competing with it, and with its answer, for a core and its caches. More than one run's
 * errands mean that runs come back to back, and then none waits. */
enum { DELAY_US = 5000, ERRANDS_OF_A_RUN = 2 };

struct errand {
    void (*run)(void *argument);
    void *argument;
    int64_t due;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t added = PTHREAD_COND_INITIALIZER;
static struct errand waiting[MOST_WAITING];
static size_t first, count;
static pthread_t threads[MOST_KEEPERS];
static size_t thread_count;
static bool stopping;

static bool take_errand(struct errand *ret)
{
    LOCK(&lock);
    while (!stopping && (!count || waiting[first].due > now_us()))
        (void)wait_until(&added, &lock, count ? waiting[first].due : NEVER);
    if (!count)
        return false;
    *ret = waiting[first];
    first = (first + 1) % MOST_WAITING;
    if (--count)
        (void)pthread_cond_signal(&added);
    return true;
}

static void *keep(__attribute__((unused)) void *unused)
{
    for (struct errand errand; take_errand(&errand);)
        errand.run(errand.argument);
    return NULL;
}

int keepers_start(struct error *err)
{
    LOCK(&lock);
    stopping = false;
    for (; thread_count < MIN((size_t)core_count() + 1, MOST_KEEPERS); thread_count++) {
        int r = thread_start("keeper", keep, NULL, &threads[thread_count], err);
        if (r < 0)
            return r;
    }
    return 0;
}

void keepers_stop(void)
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

bool keepers_add(void (*errand)(void *argument), void *argument)
{
    LOCK(&lock);
    if (count >= thread_count * WAITING_PER_KEEPER)
        return false;
    waiting[(first + count++) % MOST_WAITING] =
        (struct errand){errand, argument, now_us() + DELAY_US};
    for (size_t i = 0; count > ERRANDS_OF_A_RUN && i < count; i++)
        waiting[(first + i) % MOST_WAITING].due = 0;
    /* Otherwise a keeper is already waiting for the first to fall due. */
    if (count == 1 || count > ERRANDS_OF_A_RUN)
        (void)pthread_cond_signal(&added);
    return true;
}
