/* Keeps slow and idle clients from starving the others.
 *
 * Whenever it is a client's turn, its connection has a deadline, past which a watchdog shuts it
 * down. libmicrohttpd's own timeout would not do: any dripped byte renews it, and it also runs
 * while the service is the one that is waiting.
 *
 * At most `config.max_connections` connections are busy, that is, being answered. SPARE_CONNECTIONS
 * more may be open, and past that each new one displaces the one that is closest to its deadline.
 * So a newcomer always gets to ask, and gets an answer, if only a 429. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "api/http/address.h"

enum { SPARE_CONNECTIONS = 64 };

struct connection {
    int fd;
    struct authority peer;
    _Atomic int64_t deadline;       /* NEVER while it is the service's turn */
    int64_t time_left;              /* what the client had when that turn began */
    _Atomic int64_t has_room_since; /* while its answer counts against the budget; else 0 */
    atomic_bool busy;
    _Atomic int64_t new_until; /* A stop waits so long for its first request; 0 after that. */
    bool dropped;
    struct connection *previous, *next;
};

int connections_start(struct error *err);
/* After the last connection has closed. */
void connections_stop(void);

struct connection *connection_open(int fd, const struct sockaddr *peer);
/* Before its descriptor is closed. */
void connection_close(struct connection *connection);

/* The client's turn: the whole timeout, and time for `bytes` at the slowest tolerated rate. */
void connection_await(struct connection *connection, int64_t bytes);
/* The service's turn. */
void connection_pause(struct connection *connection);
/* The client's turn again, with the time that it had left and what `bytes` of its body earned. */
void connection_resume(struct connection *connection, size_t bytes);

/* False if that makes too many busy; it counts as busy all the same. */
bool connection_begin_answer(struct connection *connection);
/* Awaits the next request. */
void connection_end_answer(struct connection *connection);

/* For an answer that waits for room: drops the clients that have been slow to give theirs back. */
void connections_reclaim_room(void);

/* Waits until none is busy, and none has only just connected. */
void connections_await_quiet(int64_t deadline);
