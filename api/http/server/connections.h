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

#include "api/http/server/address.h"

enum { SPARE_CONNECTIONS = 64 };

struct connection {
    int fd;
    struct authority peer;
    _Atomic int64_t deadline;       /* It is NEVER while it is the service's turn. */
    int64_t time_left;              /* The client's time when that turn began. */
    _Atomic int64_t has_room_since; /* When its answer took budget, or 0. */
    atomic_bool busy;
    _Atomic int64_t new_until; /* A stop waits this long for its first request. */
    atomic_bool delays_stop;   /* A stop waits for the rest of its request. */
    char *target; /* This is the current request's path and query, if it has a query. */
    bool dropped;
    struct connection *previous, *next;
    bool (*is_excused)(void *state); /* See request_excuse_stalls(). It may be NULL. */
    void *excuse_state;
};

int connections_start(struct error *err);
/* Call it after the last connection has closed. */
void connections_stop(void);

struct connection *connection_open(int fd, const struct sockaddr *peer);
/* Call it before the descriptor is closed. */
void connection_close(struct connection *connection);
void connection_set_excuse(struct connection *connection, bool (*excuse)(void *state), void *state);

/* Starts the client's turn, with the whole timeout plus time for `bytes` at the slowest rate. */
void connection_await(struct connection *connection, int64_t bytes);
/* Starts the service's turn, during which the client has no deadline. */
void connection_pause(struct connection *connection);
/* Resumes the client's turn, with the time that it had left plus time for `bytes` received. */
void connection_resume(struct connection *connection, size_t bytes);

/* Marks it busy. It returns false if too many are busy now, but counts it all the same. */
bool connection_begin_answer(struct connection *connection);
/* Ends the busy state, and starts the client's turn to send another request. */
void connection_end_answer(struct connection *connection);

/* Drops the clients that are slow to read a large answer, so that a waiting one gets the memory. */
void connections_reclaim_room(void);

/* Waits until none is busy or delays the stop, and none has only just connected. */
void connections_await_quiet(int64_t deadline);
