/* The replicas' rows and leases. Only PostgreSQL has them. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/ids.h"

enum { NODE_SLOTS = 256, PEER_URL_SIZE = 280 };

/* A notification on this topic says that a lease has ended. */
#define LEASES_TOPIC "leases"

struct lease {
    int64_t id; /* It is positive, and never used again. */
    int slot;   /* It is below NODE_SLOTS, and no other live lease has it. */
    /* The highest number of a stored job when the lease was taken. The slot's earlier holders may
     * have had faster clocks, so new numbers must be above it. */
    int64_t last_job_number;
};

struct peer {
    int64_t lease;
    int slot;
    char name[SHARED_NODE_NAME_MAX + 1];
    char url[PEER_URL_SIZE]; /* It is SCHEME://HOST:PORT, with no path. */
};

/* What a replica says of itself. */
struct node_report {
    const char *name, *url, *directory_id;
    int64_t lease_ms, running, sessions;
    bool is_draining;
};

/* Leases are written by one thread, on a connection of their own, so that a renewal never waits
 * behind other writes. */

/* Who has the name that a replica asked for. */
struct name_holder {
    char url[PEER_URL_SIZE];
    int64_t lease, lease_ms, seen_at;
};

/* Returns 1 with a new lease, or 0 with `ret_holder` while a live lease has the name. It ends that
 * lease if it is `expired` (or NULL) and has not been renewed since, or if `is_restart` and it came
 * from the same directory. */
int store_lease_take(const struct node_report *node, bool is_restart,
                     const struct name_holder *expired, struct lease *ret,
                     struct name_holder *ret_holder, struct error *err);
/* Ends this process's lease because the database has lost its commits. The rows under that lease no
 * longer say what the replica does, so they must be dealt with as a lost replica's are. */
struct db;
int store_lease_abandon(struct db *db, struct error *err);
/* Returns 1, or 0 if the lease has ended. It also ends the leases that have expired. */
int store_lease_renew(int64_t lease, const struct node_report *node, bool missed_last,
                      struct error *err);
int store_lease_end(int64_t lease, struct error *err);
void store_leases_disconnect(void);

/* These return 1, or 0 if there is none. The first finds a live lease by its id or by its slot;
 * pass -1 for the other. */
int store_peer_find(int64_t lease, int slot, struct peer *ret, struct error *err);
int store_peer_least_busy(int64_t own_lease, const json_t *except, struct peer *ret,
                          struct error *err);

/* Leases are committed in the order of their ids. So one up to `newest` has ended unless it is
 * here. */
struct live_leases {
    int64_t by_slot[NODE_SLOTS], newest;
};
int store_leases_read(struct live_leases *ret, struct error *err);

int store_nodes_list(json_t **ret, struct error *err);
