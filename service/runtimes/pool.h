/* One template, kept alive and renewed, with a few seats ready. */
#pragma once

#include "runtimes/seat.h"

struct pool;

enum { POOL_MOST_SEATS = 32 };

struct pool_spec {
    const char *name;           /* for the log */
    struct blueprint blueprint; /* taken over */
    size_t seats;
    bool is_warm;         /* runs do not wait for it, since a cold one can stand in */
    bool stops_when_idle; /* and starts again on its next use */
    /* Starts the process of a seat that is made ahead; or NULL. */
    int (*start_ahead)(struct seat *seat, const void *context, struct error *err);
    const void *context;
    int64_t started_bytes; /* the memory allowed for a process so started, while it waits */
};

/* Its template starts with pool_wake(), or on first use. */
struct pool *pool_create(struct pool_spec *spec);
/* Seats that were taken live on. NULL is fine. */
void pool_destroy(struct pool *pool);
void pool_wake(struct pool *pool);

/* -EAGAIN if a warm one's template is not up yet. */
int pool_take(struct pool *pool, const struct limits *limits, struct seat *ret, struct error *err);
/* Whether its template has imported a top-level module of that name. */
bool pool_has_module(struct pool *pool, struct bytes name);

/* Of warm templates. One that has ever failed to start is not counted as starting. */
void pools_count(int *ret_ready, int *ret_starting);
