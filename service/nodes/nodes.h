/* The replicas of a shared store, and this one's lease.
 *
 * A row that a replica holds carries its lease, and every write about that row is conditional on
 * the SQL function lease_is_held(). A lease that has ended never comes back: the replica drops what
 * it held and takes a new one. With SQLite there is no lease and no peer, and no thread runs. */
#pragma once

#include <jansson.h>
#include <stdint.h>

#include "base/error.h"
#include "store/nodes.h"

/* Takes a lease. `url` is where the other replicas reach this one. */
int nodes_start(const char *url, struct error *err);
/* Shows this replica as draining. It keeps its lease. */
void nodes_drain(void);
/* Ends the lease. */
void nodes_stop(void);

/* Returns the current lease, even while the database is away. Its `id` is 0 between two leases, and
 * with SQLite. Work keeps the lease that it began under, and never asks again. */
struct lease nodes_lease(void);

enum lease_state {
    LEASE_HELD,
    LEASE_UNCONFIRMED, /* The last renewal failed, or was too long ago. */
    LEASE_ENDED,
};
/* It costs a reading of the clock. With SQLite it is always LEASE_HELD. */
enum lease_state nodes_lease_state(void);
/* Fails with ERROR_UNAVAILABLE unless the state is LEASE_HELD. Call it before starting anything. */
int nodes_check_lease(struct error *err);
/* Renews at once. It is for whoever finds that lease_is_held() is false. */
void nodes_renew_now(void);

/* What a layer that holds rows wants to be told. Any function may be NULL. */
struct lease_holder {
    /* Stops whatever runs under the lease. The next one is taken only after this returns. */
    void (*on_lease_ended)(void);
    /* The state is LEASE_HELD again, with the same lease or a new one. It must not block. */
    void (*on_lease_held)(void);
    /* Deals with the rows of any replica for which lease_has_ended(). It is called after
     * nodes_add_holder(), when a lease ends, every ten seconds, and soon after it fails. Several
     * replicas call it at once. */
    int (*clean_up)(struct error *err);
    /* These are asked at each renewal, so they must not wait for the database. */
    int64_t (*count_running)(void), (*count_sessions)(void);
    struct lease_holder *next;
};

/* Borrows the holder. With SQLite, only its counts are used. */
void nodes_add_holder(struct lease_holder *holder);
/* Waits for calls in progress. It accepts a holder that was never added. */
void nodes_remove_holder(struct lease_holder *holder);

/* These return 1 for another replica whose lease is live, and 0 for this one or for none. An answer
 * of 1 may come from a cache, which learns of a lease's end within moments. */
int nodes_find_by_lease(int64_t lease, struct peer *ret, struct error *err);
int nodes_find_by_slot(int slot, struct peer *ret, struct error *err);
/* Gives the peer with the fewest sessions, of those that renew on time and do not drain.
 * `except` is an array of leases to leave out, or NULL. */
int nodes_find_least_busy(const json_t *except, struct peer *ret, struct error *err);

/* Whether a lease is known to have ended. It never waits, and keeps its last answer while the
 * database is away. */
bool nodes_lease_has_ended(int64_t lease);

/* Gives an array of {"name", "status", "running", "sessions", "seen_at"}, by name. */
int nodes_list(json_t **ret, struct error *err);
