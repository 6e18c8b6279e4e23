#include "nodes/holders.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/log.h"
#include "base/periodic_task.h"
#include "store/notifications.h"

enum { CLEAN_UP_INTERVAL_MS = 10000, CLEAN_UP_RETRY_MS = 1000 };

/* Calls share this lock, and readers go first, so a long clean-up never holds up a renewal. */
static pthread_rwlock_t lock = PTHREAD_RWLOCK_INITIALIZER;
static struct lease_holder *holders;

static int64_t clean_up(__attribute__((unused)) bool was_woken)
{
    if (nodes_lease_state() != LEASE_HELD)
        return deadline_in_ms(CLEAN_UP_RETRY_MS);
    int64_t pause_ms = CLEAN_UP_INTERVAL_MS;
    (void)pthread_rwlock_rdlock(&lock);
    for (const struct lease_holder *holder = holders; holder; holder = holder->next) {
        struct error err;
        if (holder->clean_up && holder->clean_up(&err) < 0) {
            log_warning("cannot clean up after ended leases: %s", err.message);
            pause_ms = CLEAN_UP_RETRY_MS;
        }
    }
    (void)pthread_rwlock_unlock(&lock);
    return deadline_in_ms(pause_ms);
}

static struct periodic_task cleaner = PERIODIC_TASK("lease-clean-up", clean_up, 0);

static void wake_cleaner(__attribute__((unused)) const char *detail)
{
    periodic_task_wake(&cleaner);
}

static struct subscription ended_leases = {LEASES_TOPIC, wake_cleaner};

int holders_start(struct error *err)
{
    notifications_subscribe(&ended_leases);
    return periodic_task_start(&cleaner, err);
}

void holders_stop(void)
{
    notifications_unsubscribe(&ended_leases);
    periodic_task_stop(&cleaner);
}

void nodes_add_holder(struct lease_holder *holder)
{
    (void)pthread_rwlock_wrlock(&lock);
    holder->next = holders;
    holders = holder;
    (void)pthread_rwlock_unlock(&lock);
    periodic_task_wake(&cleaner);
}

void nodes_remove_holder(struct lease_holder *holder)
{
    (void)pthread_rwlock_wrlock(&lock);
    struct lease_holder **link = &holders;
    while (*link && *link != holder)
        link = &(*link)->next;
    if (*link)
        *link = holder->next;
    (void)pthread_rwlock_unlock(&lock);
}

void holders_tell_ended(void)
{
    (void)pthread_rwlock_rdlock(&lock);
    for (const struct lease_holder *holder = holders; holder; holder = holder->next)
        if (holder->on_lease_ended)
            holder->on_lease_ended();
    (void)pthread_rwlock_unlock(&lock);
}

void holders_tell_held(void)
{
    (void)pthread_rwlock_rdlock(&lock);
    for (const struct lease_holder *holder = holders; holder; holder = holder->next)
        if (holder->on_lease_held)
            holder->on_lease_held();
    (void)pthread_rwlock_unlock(&lock);
}

void holders_count(struct node_report *report)
{
    report->running = report->sessions = 0;
    (void)pthread_rwlock_rdlock(&lock);
    for (const struct lease_holder *holder = holders; holder; holder = holder->next) {
        report->running += holder->count_running ? holder->count_running() : 0;
        report->sessions += holder->count_sessions ? holder->count_sessions() : 0;
    }
    (void)pthread_rwlock_unlock(&lock);
}
