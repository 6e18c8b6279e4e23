#include "nodes/peers.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/periodic_task.h"
#include "nodes/nodes.h"
#include "store/notifications.h"
#include "store/store.h"

/* The end of any lease empties the cache. These bound the harm of a lost notification. */
enum { CACHED_MS = 2000, POLL_MS = 10000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct cached_peer {
    struct peer peer;
    int64_t read_at;
} by_slot[NODE_SLOTS];
static _Atomic int64_t emptied_at;

static struct live_leases live;

static int64_t read_leases(__attribute__((unused)) bool was_woken)
{
    struct live_leases fresh;
    struct error ignored;
    if (store_leases_read(&fresh, &ignored) >= 0) {
        LOCK(&mutex);
        live = fresh;
    }
    return deadline_in_ms(POLL_MS);
}

static struct periodic_task reader = PERIODIC_TASK("peers", read_leases, 0);

static void note_ended_lease(__attribute__((unused)) const char *detail)
{
    emptied_at = now_us();
    periodic_task_wake(&reader);
}

static struct subscription ended_leases = {LEASES_TOPIC, note_ended_lease};

int peers_start(struct error *err)
{
    notifications_subscribe(&ended_leases);
    return periodic_task_start(&reader, err);
}

void peers_stop(void)
{
    notifications_unsubscribe(&ended_leases);
    periodic_task_stop(&reader);
}

bool nodes_lease_has_ended(int64_t lease)
{
    LOCK(&mutex);
    for (size_t slot = 0; slot < NODE_SLOTS; slot++)
        if (live.by_slot[slot] == lease)
            return false;
    return lease <= live.newest;
}

static bool find_cached(int64_t lease, int slot, struct peer *ret)
{
    int64_t oldest = deadline_in_ms(-CACHED_MS);
    LOCK(&mutex);
    for (const struct cached_peer *each = by_slot; each < by_slot + NODE_SLOTS; each++)
        if (each->read_at > emptied_at && each->read_at > oldest &&
            (each->peer.lease == lease || each->peer.slot == slot)) {
            *ret = each->peer;
            return true;
        }
    return false;
}

static int find(int64_t lease, int slot, struct peer *ret, struct error *err)
{
    if (find_cached(lease, slot, ret))
        return 1;
    struct cached_peer found = {.read_at = now_us()};
    int r = store_peer_find(lease, slot, &found.peer, err);
    if (r <= 0 || found.peer.lease == nodes_lease().id)
        return r < 0 ? r : 0;
    LOCK(&mutex);
    by_slot[found.peer.slot] = found;
    *ret = found.peer;
    return 1;
}

int nodes_find_by_lease(int64_t lease, struct peer *ret, struct error *err)
{
    if (!store_is_shared() || lease <= 0 || lease == nodes_lease().id)
        return 0;
    return find(lease, -1, ret, err);
}

int nodes_find_by_slot(int slot, struct peer *ret, struct error *err)
{
    if (!store_is_shared())
        return 0;
    struct lease own = nodes_lease();
    return own.id && slot == own.slot ? 0 : find(-1, slot, ret, err);
}

int nodes_find_least_busy(const json_t *except, struct peer *ret, struct error *err)
{
    return store_is_shared() ? store_peer_least_busy(nodes_lease().id, except, ret, err) : 0;
}
