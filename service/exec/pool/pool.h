/* A pool keeps one template running, and a few sandboxes from it ready for the next runs. */
#pragma once

#include "exec/ready_sandbox.h"

struct pool;

enum { POOL_MAX_SIZE = 32 };

struct pool_spec {
    const char *name;          /* The log calls it by this name. */
    struct rootfs_spec rootfs; /* The pool takes this over. */
    size_t size;               /* This many sandboxes are kept ready. */
    enum sandbox_use use;      /* They are made for this use, and others on demand. */
    bool is_warm;         /* Runs do not wait for its template, since a cold one can stand in. */
    bool stops_when_idle; /* It starts again on its next use. */
    /* If not NULL, this prestarts the process of each sandbox that is made ahead. */
    int (*start_ahead)(struct ready_sandbox *ready, const void *context, struct error *err);
    const void *context;
    int64_t started_bytes; /* A prestarted process counts as this much while it waits. */
};

/* Its template starts with pool_wake(), or on first use. */
struct pool *pool_create(struct pool_spec *spec);
/* Sandboxes that were taken live on. It accepts NULL. */
void pool_destroy(struct pool *pool);
void pool_wake(struct pool *pool);

/* Returns -EAGAIN if the pool is warm and its template is not running yet. */
int pool_take(struct pool *pool, enum sandbox_use use, const struct limits *limits,
              struct ready_sandbox *ret, struct error *err);
/* Whether its template has imported a top-level module of that name. */
bool pool_has_module(struct pool *pool, struct bytes name);

/* Counts warm templates. One that has ever failed to start is not counted as starting. */
void pools_count(int *ret_ready, int *ret_starting);
