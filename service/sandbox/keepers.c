#include "sandbox/keepers.h"

#include <poll.h>
#include <sys/param.h>

#include "base/budget.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/limits.h"
#include "sandbox/protocol.h"

enum { MAX_IDLE = 256, IDLE_PER_CORE = 8 };
/* An idle keeper holds a network namespace, its page tables and the few pages that it wrote. */
enum { IDLE_BYTES = MIB / 2 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct idle_keeper {
    const struct template *template;
    int socket;
} idle[MAX_IDLE]; /* The one that came back last is at the end. */
static size_t idle_count;
static int64_t overhead;

int keeper_open(int *ret_ours, int *ret_theirs)
{
    int r = packet_pair(ret_ours, ret_theirs);
    if (r >= 0 && !descriptors_try_take_spare(1))
        close_fd(ret_ours);
    return r;
}

void keeper_close(int *keeper)
{
    if (*keeper >= 0)
        budget_give(&descriptor_budget, 1);
    close_fd(keeper);
}

static int remove_locked(size_t place)
{
    int socket = idle[place].socket;
    memmove(&idle[place], &idle[place + 1], (--idle_count - place) * sizeof *idle);
    overhead_set(&overhead, (int64_t)idle_count * IDLE_BYTES);
    return socket;
}

int keeper_take(const struct template *template)
{
    LOCK(&lock);
    for (size_t place = idle_count; place-- > 0;)
        if (!template || idle[place].template == template)
            return remove_locked(place);
    return -1;
}

/* Returns the keeper that had to make room, or -1. */
static int add_idle(const struct template *template, int keeper)
{
    size_t most = MIN((size_t)core_count() * IDLE_PER_CORE, MAX_IDLE);
    LOCK(&lock);
    int oldest = idle_count >= most ? remove_locked(0) : -1;
    idle[idle_count++] = (struct idle_keeper){template, keeper};
    overhead_set(&overhead, (int64_t)idle_count * IDLE_BYTES);
    return oldest;
}

void keeper_return(const struct template *template, int keeper)
{
    if (keeper >= 0 && await_fd(keeper, POLLRDHUP, now_us()) == -ETIMEDOUT)
        keeper = add_idle(template, keeper);
    keeper_close(&keeper);
}

void keepers_end_idle(const struct template *template)
{
    for (int keeper; (keeper = keeper_take(template)) >= 0;)
        keeper_close(&keeper);
}
