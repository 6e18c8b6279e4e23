#include "nodes/peers.h"

#include "base/cleanup.h"
#include "base/clock.h"
#include "nodes/nodes.h"
#include "store/notifications.h"
#include "store/store.h"

/* The end of any lease empties the cache. This bounds the harm of a lost notification. */
enum { CACHED_MS = 2000 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct cached_peer {
    struct peer peer;
    int64_t read_at;
} by_slot[NODE_SLOTS];
static _Atomic int64_t emptied_at;

static void empty_cache(__attribute__((unused)) const char *detail)
{
    emptied_at = now_us();
}

static struct subscription ended_leases = {LEASES_TOPIC, empty_cache};

void peers_start(void)
{
    notifications_subscribe(&ended_leases);
}

void peers_stop(void)
{
    notifications_unsubscribe(&ended_leases);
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
