#include "base/chore.h"

#include <stdatomic.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"

/* False when it is time to stop. */
static bool await_round(struct chore *chore, int64_t due)
{
    LOCK(&chore->mutex);
    chore->is_asleep = true;
    while (chore->is_running && !chore->is_woken && now_us() < due)
        (void)wait_until(&chore->changed, &chore->mutex, due);
    chore->is_asleep = false;

    int64_t delay_end = deadline_in_ms(chore->delay_ms);
    while (chore->is_running && now_us() < delay_end)
        (void)wait_until(&chore->changed, &chore->mutex, delay_end);
    return chore->is_running;
}

static void *do_rounds(void *argument)
{
    struct chore *chore = argument;
    for (int64_t due = 0; await_round(chore, due);)
        due = chore->round(atomic_exchange(&chore->is_woken, false));
    return NULL;
}

int chore_start(struct chore *chore, struct error *err)
{
    LOCK(&chore->mutex);
    int r = thread_start(chore->name, do_rounds, chore, &chore->thread, err);
    chore->is_running = r >= 0;
    return r;
}

void chore_wake(struct chore *chore)
{
    if (atomic_exchange(&chore->is_woken, true))
        return;
    LOCK(&chore->mutex);
    if (chore->is_asleep)
        (void)pthread_cond_signal(&chore->changed);
}

void chore_stop(struct chore *chore)
{
    {
        LOCK(&chore->mutex);
        if (!chore->is_running)
            return;
        chore->is_running = false;
        (void)pthread_cond_signal(&chore->changed);
    }
    (void)pthread_join(chore->thread, NULL);
}
