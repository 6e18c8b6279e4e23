#include "exec/ready_sandbox.h"

#include "base/alloc.h"
#include "base/budget.h"
#include "base/cleanup.h"
#include "exec/pool/threads.h"

enum { MAX_LINGERING_SHARE = 32 };

int ready_sandbox_create(struct template *template, enum sandbox_use use,
                         const struct limits *limits, enum pace pace, struct ready_sandbox *ret,
                         struct error *err)
{
    struct ready_sandbox ready = {.streams = NEW(struct streams)};
    *ready.streams = (struct streams)STREAMS_INIT;
    int r = streams_open(ready.streams, err);
    if (r >= 0)
        r = sandbox_create(template, use, limits, &ready.sandbox, err);
    if (r >= 0)
        r = process_prepare(ready.sandbox, pace, &ready.process, err);
    if (r < 0) {
        ready_sandbox_destroy(&ready);
        return r;
    }
    if (sandbox_has_cgroup(ready.sandbox))
        ready.baseline = sandbox_measure(ready.sandbox);
    *ret = ready;
    return 0;
}

void ready_sandbox_count_as_overhead(struct ready_sandbox *ready, int64_t bytes)
{
    sandbox_set_in_use(ready->sandbox, false);
    overhead_set(&ready->overhead, READY_SANDBOX_UNMEASURED_BYTES + bytes);
}

void ready_sandbox_close_streams(struct ready_sandbox *ready)
{
    if (ready->streams)
        streams_close(ready->streams);
    free(TAKE(ready->streams));
}

static void destroy(struct ready_sandbox *ready, void (*destroy_sandbox)(struct sandbox *))
{
    if (ready->sandbox)
        sandbox_kill(ready->sandbox);
    uplink_free(ready->uplink);
    process_free(ready->process);
    destroy_sandbox(ready->sandbox);
    ready_sandbox_close_streams(ready);
    if (ready->is_prestarted)
        close_fd(&ready->start_socket);
    overhead_set(&ready->overhead, 0);
    *ready = (struct ready_sandbox){0};
}

void ready_sandbox_destroy(struct ready_sandbox *ready)
{
    destroy(ready, sandbox_destroy);
}

/* Only this recycles, because only the pool's threads drop what was kept once runs have stopped. */
static void destroy_left_ready_sandbox(void *ready)
{
    destroy(ready, sandbox_recycle);
    budget_give(&descriptor_budget, DESCRIPTORS_OF_SANDBOX);
    free(ready);
}

void ready_sandbox_leave(struct ready_sandbox *ready)
{
    if (!ready->sandbox)
        return;
    /* The next job is admitted as soon as this one ends, so a large sandbox may not linger. */
    int64_t most = memory_budget.capacity / MAX_LINGERING_SHARE;
    if (sandbox_limits(ready->sandbox)->of[LIMIT_MEMORY_MB] * MIB > most &&
        sandbox_recent_memory_bytes(ready->sandbox) > most) {
        ready_sandbox_destroy(ready);
        return;
    }
    sandbox_set_in_use(ready->sandbox, false);
    uplink_free(TAKE(ready->uplink)); /* No connection may outlast its job. */
    /* After a run that ended, nothing of the program is left, and even the kill can wait. */
    if (!ready->process || !process_has_ended(ready->process))
        sandbox_kill(ready->sandbox);
    if (!descriptors_try_take(DESCRIPTORS_OF_SANDBOX)) {
        ready_sandbox_destroy(ready); /* There are no descriptors to spare for one that lingers. */
        return;
    }
    struct ready_sandbox *left = NEW(struct ready_sandbox);
    *left = *ready;
    *ready = (struct ready_sandbox){0};
    if (!pool_threads_add(destroy_left_ready_sandbox, left))
        destroy_left_ready_sandbox(left);
}
